"""Turning segmentations into what a 3D scene shows. Free of Qt, and slow enough to need the background."""

from collections.abc import Collection, Sequence
from functools import cached_property

import numpy as np

from myotome.analysis.metrics import Pair, both_ways, score
from myotome.analysis.runs import in_memory_order
from myotome.analysis.surfaces import Surfaces
from myotome.imaging import Coverage, LabelMap
from myotome.imaging.meshing import structure_mesh
from myotome.machine import parallel_map
from myotome_app.viewer.layers import GREEN, PURPLE, Layer, Panel, scale_colors

# About a third of these land on the surface: sparse enough to see one cloud through the other.
_CLOUD_TRIES = 80_000
# Surface voxels that can be meshed in full and still turned smoothly without a graphics card.
_MESH_POINTS = 60_000
# A stray island keeps at least a point in each cube of this size.
_CELL_MM = 10.0


class Solid:
    """One segmentation, with the names and colours of its structures."""

    def __init__(self, labels: LabelMap, surfaces: Surfaces | None = None) -> None:
        self.labels = labels
        self.surfaces = surfaces or Surfaces(in_memory_order(labels))

    def present(self, wanted: Collection[int]) -> list[int]:
        return [label for label in self.surfaces.labels if label in wanted]

    def clouds(self, wanted: Collection[int], color: str = "", name: str = "") -> list[Layer]:
        """Points spread evenly over the surfaces, in one `color` or in each structure's own."""
        voxels = {label: self.surfaces.points(label) for label in self.present(wanted)}
        tries = min(_CLOUD_TRIES / max(sum(map(len, voxels.values())), 1), 24)
        random = np.random.default_rng(list(color.encode()))
        layers = [Layer(np.empty((0, 3)), color, name=name)] if color else []
        for label, centres in voxels.items():
            chosen = centres[random.integers(len(centres), size=int(tries * len(centres)))]
            points, facing = self._on_faces(label, chosen, random)
            lone = _one_a_cell(centres, points)
            facing = np.concatenate([facing, np.broadcast_to((0, 1, 0.5), lone.shape)])
            own = color or self.labels.structure(label).color
            layers.append(Layer(np.concatenate([points, lone]), own, directions=facing))
        return layers

    def meshes(self, wanted: Collection[int]) -> dict[int, Layer]:
        labels = self.present(wanted)
        step = int(np.ceil(np.sqrt(sum(len(self.surfaces.points(label)) for label in labels) / _MESH_POINTS)))

        def layer(label: int) -> Layer:
            mesh = structure_mesh(self.labels, label, step=step)
            return Layer(mesh.vertices, self.labels.structure(label).color, mesh.faces)

        return dict(zip(labels, parallel_map(layer, labels), strict=True))

    def _on_faces(
        self, label: int, centres: np.ndarray, random: np.random.Generator
    ) -> tuple[np.ndarray, np.ndarray]:
        """A random point on each voxel, where it falls on an outer face, and the way it faces.

        Centres alone would draw thick slices as rings, and let one cloud hide the other exactly.
        """
        grid = self.labels.grid
        index = np.rint(grid.to_index(centres)).astype(np.intp)
        areas = np.tile(1 / grid.spacing, 2)
        outward = np.vstack([np.eye(3, dtype=int), -np.eye(3, dtype=int)])[
            random.choice(6, len(index), p=areas / areas.sum())
        ]
        beyond = index + outward
        within = np.clip(beyond, 0, np.subtract(grid.shape, 1))
        outer = (self.labels.data[tuple(within.T)] != label) | (within != beyond).any(axis=1)
        index, outward = index[outer], outward[outer]
        offsets = np.where(outward, outward / 2, random.uniform(-0.5, 0.5, index.shape))
        return grid.to_world(index + offsets), outward @ grid.inverse[:3, :3]


def _one_a_cell(centres: np.ndarray, sample: np.ndarray) -> np.ndarray:
    """One of `centres` for each small cube of space that holds some, but none of the `sample`."""

    def cell(points: np.ndarray) -> np.ndarray:
        return ((points * (1 / _CELL_MM)).astype(np.int32) @ np.array([1, 211, 44543], np.int32)) % 2**18

    witness = np.full(2**18, -1, np.int32)
    witness[cell(centres)] = np.arange(len(centres))
    witness[cell(sample)] = -1
    return centres[witness[witness >= 0]]


class Overlay:
    """A segmentation against another, where both speak for the scan. Distances are those of the tables."""

    def __init__(self, other: LabelMap, shown: LabelMap, shared: Coverage, names: tuple[str, str]) -> None:
        self._pair = Pair.of(other, shown, shared)
        maps = (
            each.with_structures(shown.structures) for each in (self._pair.reference, self._pair.prediction)
        )
        self.other, self.shown = map(Solid, maps, self._pair.surfaces())
        self._shown_name, self._other_name = names
        self._distances: dict[int, list[np.ndarray]] = {}

    def distances(self, label: int) -> list[np.ndarray]:
        """From each surface voxel of `other`, and of `shown`; none if either lacks the structure."""
        if label not in self._distances:
            self._distances[label] = both_ways(self.other.surfaces, self.shown.surfaces, label)
        return self._distances[label]

    @cached_property
    def _counts(self) -> dict[int, tuple[int, int, int]]:
        return self._pair.counts()

    def clouds(self, wanted: Collection[int], title: str = "") -> Panel:
        """Purple for `other` and green for `shown`, as in the muscle paper's Figure 8."""
        sides = (self.other, PURPLE, self._other_name), (self.shown, GREEN, self._shown_name)
        first, second = parallel_map(lambda side: side[0].clouds(wanted, *side[1:]), sides)
        if len(wanted) == 1 and (label := next(iter(wanted))) in self._counts:
            scores = score(self._counts[label], self.distances(label), self.other.labels.grid.voxel_ml)
            worst = f"HD {scores.hd_mm:.1f} mm" if scores.status == "ok" else scores.status
            title += f"\nDice {scores.dice:.3f}, {worst}"
        return Panel([*first, *second], title)

    def distance_maps(self, wanted: Collection[int]) -> tuple[list[Panel], float]:
        """Each surface, coloured by how far the other is, and the mm at which the colours end."""
        from scipy.spatial import KDTree

        measured = [each for label in wanted for each in self.distances(label)]
        limit = float(np.ceil(max(np.percentile(np.concatenate(measured), 99), 2))) if measured else 2.0

        def panel(side: int, solid: Solid, names: Sequence[str]) -> Panel:
            layers = []
            for label, mesh in solid.meshes(wanted).items():
                values = np.full(len(mesh.points), limit)
                if distances := self.distances(label):
                    tree = KDTree(solid.surfaces.points(label), 32, compact_nodes=False, balanced_tree=False)
                    values = distances[side][tree.query(mesh.points)[1]]
                layers.append(Layer(mesh.points, faces=mesh.faces, colors=scale_colors(values, limit)))
            return Panel(layers, "{}\ndistance to {}".format(*names))

        names = self._shown_name, self._other_name
        return [panel(1, self.shown, names), panel(0, self.other, names[::-1])], limit

    def worst(self, wanted: Collection[int]) -> tuple[int, np.ndarray, float] | None:
        """The structure, position and size of the largest distance; None where the surfaces agree.

        A structure that only one of them has is infinitely far off.
        """
        solids = self.other, self.shown
        found: list[tuple[float, int, Solid, int]] = []
        for label, both in zip(wanted, parallel_map(self.distances, wanted), strict=True):
            found += [
                (each.max(), label, solid, int(each.argmax()))
                for solid, each in zip(solids, both, strict=False)
            ]
            if not both:
                found += [(np.inf, label, solid, -1) for solid in solids if solid.present([label])]
        distance, label, solid, at = max(found, key=lambda each: each[0], default=(0, 0, self.other, 0))
        if not distance:
            return None
        points = solid.surfaces.points(label)
        return label, points[at if at >= 0 else len(points) // 2], float(distance)
