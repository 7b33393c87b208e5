"""Post-processing. Each method is a module with `refine(evidence, progress) -> Refined`.

Importing this package loads no heavy library.
"""

from dataclasses import dataclass, replace
from importlib import import_module
from importlib.util import find_spec
from typing import TYPE_CHECKING, Literal

from myotome.errors import MyotomeError, unknown_choice
from myotome.progress import SILENT, Progress

if TYPE_CHECKING:
    from myotome.refine.evidence import Evidence, Refined

Need = Literal["shapes", "probabilities", "atlases"]

AUTO = "auto"
AUTO_TITLE = "Automatic"
AUTO_DESCRIPTION = "For each structure, the method that did best on the model's validation subjects."
# In a choice of methods, leaving a structure as the network drew it.
RAW = "raw"
# What `auto` uses where there were too few subjects to compare methods on.
SAFE = "shape-fit"


@dataclass(frozen=True)
class Method:
    """`needs` is what the method takes besides labels. With "probabilities" or "atlases" comes the scan."""

    title: str
    description: str
    module: str
    needs: Need | None = None


METHODS = {
    "shape-fit": Method(
        "Shape fit",
        "Repairs gaps, leaks, islands and misnamed parts, and leaves the rest as it is.",
        "shape_fit",
        "shapes",
    ),
    "mean-shape": Method(
        "Mean shape",
        "Replaces each structure by the mean shape, registered to it. The muscle paper's method.",
        "mean_shape",
        "shapes",
    ),
    "largest": Method("Largest piece", "Keeps the largest piece of each structure in each leg.", "largest"),
    "2d": Method("2D clean-up", "Keeps, fills and smooths the largest area in each slice.", "slicewise"),
    "crf": Method(
        "Conditional random field",
        "Moves borders towards edges in the scan, where the network is unsure.",
        "crf",
        "probabilities",
    ),
    "atlas": Method(
        "Atlas",
        "Registers the training cases to the scan and lets them vote. Needs no network.",
        "atlas",
        "atlases",
    ),
}


def method_named(name: str) -> Method:
    if name not in METHODS:
        raise unknown_choice("method", name, METHODS)
    return METHODS[name]


def unavailable(name: str) -> str:
    """Why a method cannot run in this installation; empty if it can."""
    if name == "crf" and not find_spec("pydensecrf"):
        return "The method 'crf' needs the package pydensecrf2. Install it with 'pip install pydensecrf2'."
    return ""


def apply(name: str, evidence: "Evidence", progress: Progress = SILENT) -> "Refined":
    """Run one method. The result lies on the labels' grid, and does not depend on their storage order."""
    method = method_named(name)
    if reason := unavailable(name):
        raise MyotomeError(reason)
    if method.needs and not getattr(evidence, method.needs):
        raise MyotomeError(f"The method '{name}' needs {_NEEDED[method.needs]}.")
    refined = import_module(f"{__name__}.{method.module}").refine(evidence.canonical(), progress)
    return replace(refined, labels=refined.labels.on(evidence.labels.grid))


_NEEDED: dict[Need, str] = {
    "shapes": "a shape model",
    "probabilities": "a network's probabilities, so it refines only what a model in this project segmented",
    "atlases": "training cases with labels",
}
