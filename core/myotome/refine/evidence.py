"""What every method takes and gives."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING

from myotome.imaging import Coverage, Image, LabelMap, Probabilities, Side
from myotome.imaging.coverage import COMPLETE

if TYPE_CHECKING:
    from myotome.shape.model import ShapeModel


@dataclass(frozen=True, eq=False)
class Atlas:
    """A labelled scan of another subject."""

    scan: Sequence[Image]
    labels: LabelMap
    side: Side = ""
    coverage: Coverage = COMPLETE


@dataclass(frozen=True, eq=False)
class Evidence:
    """A segmentation and what else is known about it, all on one grid.

    `side` is set only for a single limb. Each of `atlases` loads one when called. `options` replace
    a method's default settings by name.
    """

    labels: LabelMap
    side: Side = ""
    shapes: "ShapeModel | None" = None
    scan: Sequence[Image] = ()
    probabilities: Probabilities | None = None
    atlases: Sequence[Callable[[], Atlas]] = ()
    options: Mapping[str, float] = field(default_factory=dict)

    def canonical(self) -> "Evidence":
        grid = self.labels.grid.canonical()
        return replace(
            self,
            labels=self.labels.on(grid),
            scan=[channel.on(grid) for channel in self.scan],
            probabilities=self.probabilities.on(grid) if self.probabilities else None,
        )


@dataclass(frozen=True, eq=False)
class Refined:
    """`flags` are remarks that a reviewer should read, by label value."""

    labels: LabelMap
    flags: dict[int, list[str]] = field(default_factory=dict)
