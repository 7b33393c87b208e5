"""All of a project's records at one moment, for showing in lists."""

from dataclasses import dataclass, field

from myotome.imaging import Structure
from myotome.project.project import Project
from myotome.project.records import Case, Model, Result, Study


@dataclass(frozen=True)
class Snapshot:
    """`results` holds each case's results by case id, oldest first, as are `models`."""

    study: Study = field(default_factory=Study)
    cases: list[Case] = field(default_factory=list)
    results: dict[str, list[Result]] = field(default_factory=dict)
    models: list[Model] = field(default_factory=list)
    read_only: bool = False

    @classmethod
    def of(cls, project: Project) -> "Snapshot":
        cases = project.cases.all()
        results = {case.id: project.results.of(case) for case in cases}
        return cls(project.study, cases, results, project.models.all(), project.read_only)

    @property
    def structures(self) -> list[Structure]:
        return self.study.structures

    def case(self, case_id: str) -> Case | None:
        return next((case for case in self.cases if case.id == case_id), None)
