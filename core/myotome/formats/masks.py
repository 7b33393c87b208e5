"""A folder of one mask or one STL surface a structure, as Mimics and TotalSegmentator write."""

import re
from collections.abc import Callable
from pathlib import Path

import numpy as np

from myotome.errors import MyotomeError
from myotome.formats import layers
from myotome.formats.endings import case_name, format_of, is_label_word, owner, stem, visible
from myotome.formats.raster import make_header, reading
from myotome.imaging import Grid, LabelMap, Structure
from myotome.imaging.placing import covering, not_overlapping, overlaps
from myotome.machine import parallel_map
from myotome.progress import Progress
from myotome.text import natural_order


def read(
    path: Path,
    like: Grid | None,
    spacing: tuple[float, ...] | None,
    read_mask: Callable[[Path], LabelMap],
    progress: Progress,
) -> LabelMap:
    """The masks are named after their files. Their values are kept if all differ, or else counted from 1."""
    files = [file for file in visible(path) if format_of(file)] if path.is_dir() else [path]
    files.sort(key=lambda file: natural_order(file.name))
    surfaces = [file for file in files if format_of(file) == "meshes"]
    if surfaces:
        from myotome.formats import meshes

        like = like or _around(surfaces, spacing)
    elif len(files) == 1 and (len((only := read_mask(files[0])).labels) > 1 or only.structures):
        return only

    def load(file: Path) -> tuple[Grid, list[layers.Segment]]:
        with reading(file):
            mask = meshes.read_inside(file, like, progress) if like and file in surfaces else read_mask(file)
        if len(mask.labels) > 1:
            raise MyotomeError(
                f"{file} holds {len(mask.labels)} labels, "
                f"so {path.name} is not a folder of one mask a structure. "
                "Choose one label file, or move this one away."
            )
        if like and not overlaps(mask.grid, like):
            raise not_overlapping(file.name, mask.grid, "the scan", like)
        return mask.grid, layers.split_layer(mask.with_structures(()))

    loaded = parallel_map(load, files)
    names = _names(files, owner(path if path.is_dir() else path.parent))
    values = [parts[0].structure.label if parts else 0 for _, parts in loaded]
    # A name that is only a number gives the value, and 255 means "inside" like 1.
    values = [int(name) if name.isdecimal() else value for name, value in zip(names, values, strict=True)]
    if len(set(values)) < len(values) or not all(values) or max(values) > 65535 or values == [255]:
        values = list(range(1, len(files) + 1))
    segments = [
        layers.Segment(Structure(value, "" if name.isdecimal() else name), parts[0].mask if parts else None)
        for name, value, (_, parts) in zip(names, values, loaded, strict=True)
    ]
    grid = covering([grid for grid, _ in loaded])
    return layers.merge(segments, make_header(path, grid.shape, grid.affine).grid, path, progress)


def _names(files: list[Path], case: Path) -> list[str]:
    """Without the case's name, words such as "mask", and the "_001" that Mimics adds to every surface."""
    own = re.escape(case_name(case))
    names = [re.sub(rf"(?i)^(({own}|masks?|seg|labels?)[_\-. ]+)+", "", case_name(file)) for file in files]
    if all(re.search(r"\D_001$", name) for name in names):
        names = [name[:-4] for name in names]
    names = [name or stem(file) for name, file in zip(names, files, strict=True)]
    return ["" if is_label_word(name) or name == case_name(case) else name for name in names]


def _around(surfaces: list[Path], spacing: tuple[float, ...] | None) -> Grid:
    from myotome.formats import meshes

    if not spacing:
        raise MyotomeError(
            f"{surfaces[0]} is a surface, which has no voxels. Give its scan with --like, "
            "or a --spacing in mm."
        )
    points = np.concatenate([meshes.read_mesh(file)[0] for file in surfaces])
    low, high = np.floor(points.min(axis=0) / spacing) - 1, np.ceil(points.max(axis=0) / spacing) + 1
    grid = Grid.regular(tuple(high - low + 1), spacing, low * spacing)
    return make_header(surfaces[0], grid.shape, grid.affine).grid
