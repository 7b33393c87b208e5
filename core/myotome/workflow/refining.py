"""Adding refined results to a project."""

from myotome import refine as methods
from myotome.progress import SILENT, Progress
from myotome.project import Case, Project, Result
from myotome.project.records import Provenance
from myotome.refine.evidence import Evidence


def refine_result(
    project: Project, case: Case, result: Result, method: str, progress: Progress = SILENT
) -> Result:
    name = f"{result.name}+{method}"
    for known in project.results.of(case):
        if known.parent == result.id and known.provenance.settings.get("method") == method:
            return known
    refined = methods.apply("largest", Evidence(project.results.labels(result), case.side), progress)
    provenance = Provenance(step="refine", inputs={"parent": result.digest}, settings={"method": method})
    return project.results.add(case, name, "refinement", refined.labels, parent=result, provenance=provenance)
