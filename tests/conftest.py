"""Fixtures for every test."""

from dataclasses import dataclass
from pathlib import Path

import pytest

from myotome.project import Project
from myotome_app.cli import main

REAL_DATA = Path(__file__).resolve().parents[2] / "shared" / "data"


@pytest.fixture(scope="session")
def real_data():
    if not REAL_DATA.is_dir():
        pytest.skip("the public scans are not in ../shared/data")
    return REAL_DATA


@pytest.fixture
def project(tmp_path):
    return Project.create(tmp_path / "my stüdy")


@dataclass
class Ran:
    code: int
    out: str
    err: str


@pytest.fixture
def myotome(capsys):
    """Run the command in this process. It must succeed unless `fails` is set, and then it must fail."""

    def run(*arguments, fails=False):
        capsys.readouterr()
        with pytest.raises(SystemExit) as stopped:
            main([str(argument) for argument in arguments])
        ran = Ran(stopped.value.code or 0, *capsys.readouterr())
        assert (ran.code != 0) == fails, ran
        return ran

    return run
