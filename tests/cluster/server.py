import os
import shutil
import subprocess
import tempfile
from pathlib import Path

import pytest


@pytest.fixture(scope="session")
def _slurm():
    """A real Slurm in a network namespace, and commands that step into it."""
    tools = all(
        shutil.which(name, path=f"{os.environ['PATH']}:/usr/sbin")
        for name in ("slurmctld", "slurmd", "munged", "ip")
    )
    if not tools or subprocess.run(["unshare", "--net", "true"], capture_output=True).returncode:
        pytest.skip("this needs root, and Debian's slurmctld, slurmd, slurm-client, munge and iproute2")
    # A socket's path must be short.
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as name:
        command = ["unshare", "--net", "bash", Path(__file__).with_name("slurm.sh"), name]
        with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as server:
            holder = int(server.stdout.readline())
            for tool in ("sbatch", "squeue", "scancel", "scontrol"):
                script = Path(name, tool)
                script.write_text(
                    f'#!/bin/sh\nexec nsenter --target {holder} --net {shutil.which(tool)} "$@"\n'
                )
                script.chmod(0o755)
            yield name


@pytest.fixture
def slurm(_slurm, monkeypatch):
    monkeypatch.setenv("PATH", _slurm, prepend=os.pathsep)
    monkeypatch.setenv("SLURM_CONF", f"{_slurm}/slurm.conf")
