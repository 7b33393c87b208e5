"""Fixtures for every test."""

import shutil
from dataclasses import dataclass
from pathlib import Path

import pytest
from filelock import FileLock
from tests.cluster.server import _slurm, slurm  # noqa: F401 - fixtures
from tests.helpers import add_thighs
from tests.stand_ins import nvidia  # noqa: F401 - a fixture

from myotome.files import atomic_folder
from myotome.learning.plan import Expert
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


@pytest.fixture(scope="session")
def once(tmp_path_factory, worker_id):
    """Gives a copy of a folder that `make` fills only once, however many processes run the tests."""
    base = tmp_path_factory.getbasetemp()
    shared = base if worker_id == "master" else base.parent

    def copy(make, target):
        folder = shared / make.__name__
        with FileLock(f"{folder}.lock"):
            if not folder.exists():
                with atomic_folder(folder) as partial:
                    make(partial)
        return shutil.copytree(folder, target)

    return copy


def _trained_study(folder):
    from myotome.workflow.segment import segment
    from myotome.workflow.train import train

    project = Project.create(folder, "thigh", synthetic=True)
    add_thighs(project, range(3))
    add_thighs(project, [3, 4], "test")
    add_thighs(project, [5], "")
    train(project, steps=120, expert=Expert(width=16, depth=3))
    assert not segment(project).failures


@pytest.fixture
def study(once, tmp_path):
    """Three training, two test and one unlabelled thigh, with "model-1" and its refined predictions."""
    return Project.open(once(_trained_study, tmp_path / "my stüdy"))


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
