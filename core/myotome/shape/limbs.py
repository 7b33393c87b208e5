"""Which part of a structure belongs to which limb."""

import cc3d
import numpy as np

from myotome.imaging import Grid, LabelMap, Side
from myotome.imaging.sides import Midline, find_midline


def midline_of(labels: LabelMap, side: Side = "") -> Midline | None:
    return None if side else find_midline(labels)


def pieces_by_limb(
    mask: np.ndarray, grid: Grid, midline: Midline | None
) -> tuple[np.ndarray, list[dict[int, int]]]:
    """The mask's pieces, numbered from 1, and for each limb that has any, their sizes by number."""
    if midline is None:
        pieces = cc3d.connected_components(mask)
        return pieces, [dict(enumerate(np.bincount(pieces.ravel(order="K"))[1:].tolist(), 1))]
    # Two values, so that legs which touch still give a piece each.
    sided = mask.view(np.uint8) << midline.right_mask(grid).view(np.uint8)
    pieces = cc3d.connected_components(sided)
    limbs = []
    for value in (1, 2):
        sizes = np.bincount(pieces[sided == value])
        limbs.append({int(piece): int(sizes[piece]) for piece in np.flatnonzero(sizes)})
    return pieces, [sizes for sizes in limbs if sizes]
