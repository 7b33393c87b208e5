import pytest

from myotome.project.snapshot import Snapshot


@pytest.fixture
def source(tmp_path):
    folder = tmp_path / "données 扫描"
    folder.mkdir()
    return folder


@pytest.fixture
def imported(project, source, myotome):
    """Import the source folder. Gives what was said, and each case with its first channel and reference."""

    def run(*options, fails=False):
        ran = myotome("import", project.root, source, *options, fails=fails)
        found = {}
        for case in Snapshot.of(project).cases:
            reference = project.results.reference(case)
            found[case.name] = (
                case,
                project.cases.image(case),
                reference and project.results.labels(reference),
            )
        return ran.out + ran.err, found

    return run
