"""Which voxels of a limb are wrong, and whose they are, given a fitted shape for each structure."""

from collections.abc import Mapping
from dataclasses import dataclass

import edt
import numpy as np

from myotome.imaging import Box, Probabilities
from myotome.imaging.meshing import Mesh
from myotome.shape.limbs import Limb
from myotome.shape.meshes import voxelise
from myotome.shape.pieces import pieces_of

P = dict(
    out=0.5,
    miss=0.45,
    depth=0.4,
    margin=0.3,
    wide=1.0,
    along=0.3,
    end_len=1.5,
    end_area=0.5,
    tip=0.5,
    pair=0.5,
    claim=0.3,
    vol=0.1,
    grow=1.0,
)
_FAR = np.float32(99)


def distance_to(mask: np.ndarray, spacing: np.ndarray) -> np.ndarray:
    if not mask.any():
        return np.full(mask.shape, np.float32(1e6))
    return edt.edt(np.ascontiguousarray(~mask), anisotropy=spacing.tolist())


class Claim:
    """A fitted shape on the limb's voxels. All lengths are in units of the structure's size."""

    def __init__(self, limb: Limb, label: int, mesh: Mesh, cut: np.ndarray, size: float) -> None:
        grid = limb.labels.grid
        self.label, self.size = label, size
        tight, mask = voxelise(mesh, grid)
        self.box: Box = grid.grow(tight, 2.5 * size)
        self.inside = np.zeros([part.stop - part.start for part in self.box], bool)
        self.inside[
            tuple(slice(a.start - b.start, a.stop - b.start) for a, b in zip(tight, self.box, strict=True))
        ] = mask
        self.spacing = grid.spacing / max(size, 3 * grid.spacing.min())

        index = grid.to_index(mesh.vertices)
        spread = index.std(axis=0) * grid.spacing
        self.axis = int(spread.argmax())
        # A fit is less sure along a structure than across it.
        self.metric = self.spacing * np.clip(np.median(spread) / spread, P["along"], 1)
        self.distance = distance_to(self.inside, self.metric) - distance_to(~self.inside, self.metric)
        self.distance -= np.sign(self.distance) * np.float32(self.metric.min() / 2)

        # Past a cut of the model or of the scan, the fit says nothing.
        self.known = np.zeros(grid.shape, bool)
        self.known[limb.view] = True
        level = index[:, self.axis]
        middle, levels = level.mean(), np.arange(grid.shape[self.axis])
        known = np.moveaxis(self.known, self.axis, 0)
        low, high = level[cut & (level < middle)], level[cut & (level > middle)]
        if len(low) > 5:
            known[levels < np.median(low)] = False
        if len(high) > 5:
            known[levels > np.median(high)] = False

    def along(self, array: np.ndarray) -> np.ndarray:
        return np.moveaxis(array, self.axis, 0)


@dataclass(frozen=True, eq=False)
class Verdict:
    data: np.ndarray


def settle(limb: Limb, claims: Mapping[int, Claim], confidence: Probabilities | None = None) -> np.ndarray:
    """The limb's labels with what the claims plainly contradict put right."""
    drawn = limb.labels.data
    data = drawn.copy()
    rival, nearness, absence = _rivals(drawn, claims)
    for claim in claims.values():
        _give_up(claim, limb, data, rival, nearness, absence)
    best = np.zeros(drawn.shape, np.float32)
    free = (data == 0) & limb.own
    before = data.copy()
    for claim in claims.values():
        gap = _missing(claim, before[claim.box], free[claim.box])
        gap &= claim.distance < best[claim.box]
        best[claim.box][gap] = claim.distance[gap]
        data[claim.box][gap] = claim.label
    return data


def _rivals(drawn: np.ndarray, claims: Mapping[int, Claim]) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """For each voxel, the nearest fit but its own label's, how far that is, and how far that label is."""
    rival = np.zeros_like(drawn)
    nearness, absence = np.full(drawn.shape, _FAR), np.zeros(drawn.shape, np.float32)
    for claim in claims.values():
        box, own = claim.box, drawn[claim.box] == claim.label
        nearer = (claim.distance < nearness[box]) & ~own
        np.copyto(rival[box], claim.label, where=nearer, casting="unsafe")
        np.copyto(nearness[box], claim.distance, where=nearer)
        np.copyto(absence[box], distance_to(own, claim.spacing), where=nearer)
    return rival, nearness, absence


def _give_up(
    claim: Claim, limb: Limb, data: np.ndarray, rival: np.ndarray, nearness: np.ndarray, absence: np.ndarray
) -> None:
    labels = limb.labels
    box = tuple(
        slice(min(a.start, b.start), max(a.stop, b.stop))
        for a, b in zip(labels.boxes[claim.label], claim.box, strict=True)
    )
    own = labels.data[box] == claim.label
    outside = np.full(own.shape, _FAR)
    outside[
        tuple(slice(a.start - b.start, a.stop - b.start) for a, b in zip(claim.box, box, strict=True))
    ] = claim.distance
    rival, nearness, absence = rival[box], nearness[box], absence[box]
    excess = own & (outside > 0)
    claimed = nearness < 0
    against = outside + claimed * (-nearness * P["pair"] + P["pair"] * np.minimum(absence, 1))
    seeds = excess & (against > P["out"])

    # Where the structure runs on past the fit's end, it is taken at its word unless another claims it.
    seeds &= ~(_continuation(claim, own, outside < 0, claim.known[box]) & ~(claimed & (absence > P["miss"])))
    if not seeds.any():
        return
    wrong = excess & (distance_to(seeds, claim.spacing) <= P["grow"] * P["out"] + claim.spacing.min())
    pieces, sizes = pieces_of(wrong)
    seeded = np.bincount(pieces[seeds], minlength=len(sizes))
    wrong &= (seeded > 0)[pieces]
    share = np.bincount(pieces[wrong], claimed[wrong], len(sizes)) / np.maximum(sizes, 1)
    reach = np.where(share > 0.6, P["wide"], P["margin"] * (share > P["claim"]))[pieces[wrong]]
    data[box][wrong] = np.where(nearness[wrong] < reach, rival[wrong], 0)


def _continuation(claim: Claim, own: np.ndarray, inside: np.ndarray, known: np.ndarray) -> np.ndarray:
    """Beyond each end of the fit, the areas that follow on from the structure, slice by slice."""
    from scipy import ndimage

    own, inside, known = claim.along(own), claim.along(inside), claim.along(known)
    agreed = own & inside
    areas = np.count_nonzero(agreed & known, axis=(1, 2))
    found = np.zeros_like(own)
    if not areas.any():
        return np.moveaxis(found, 0, claim.axis)
    body = np.flatnonzero(areas >= P["tip"] * np.median(areas[areas > 0]))
    across = np.delete(claim.spacing, claim.axis)
    drift = 0.4 * claim.spacing[claim.axis]
    for last, step in ((body[0], -1), (body[-1], 1)):
        before = agreed[last]
        for level in range(last + step, len(own) if step > 0 else -1, step):
            if not own[level].any():
                break
            near = own[level] & (distance_to(before | inside[level], across) <= max(drift, across.max()))
            pieces, count = ndimage.label(own[level])
            sizes = np.bincount(pieces.ravel())
            follows = np.bincount(pieces[near], minlength=count + 1) > 0.5 * sizes
            before = found[level] = follows[pieces] | near
    return np.moveaxis(found, 0, claim.axis)


def _missing(claim: Claim, data: np.ndarray, free: np.ndarray) -> np.ndarray:
    own = data == claim.label
    lacking = claim.inside & free & claim.known[claim.box]
    areas = np.count_nonzero(claim.along(own & (claim.distance < P["out"])), axis=(1, 2))
    if not areas.any():
        return np.zeros_like(own)
    expected = np.count_nonzero(claim.along(lacking), axis=(1, 2))
    first, last = np.flatnonzero(areas)[[0, -1]]
    usual = np.median(areas[areas > 0])
    allowed = np.zeros(len(areas), bool)
    allowed[first : last + 1] = True
    for beyond in (slice(first), slice(last + 1, None)):
        bulk = expected[beyond].sum() / usual
        if bulk * claim.spacing[claim.axis] > P["end_len"] and bulk > P["end_area"]:
            allowed[beyond] = expected[beyond] > 0.15 * usual
    claim.along(lacking)[~allowed] = False

    seeds = lacking & ((distance_to(own, claim.spacing) > P["miss"]) | (claim.distance < -P["depth"]))
    blank = areas < 0.1 * expected
    claim.along(seeds)[blank] = claim.along(lacking)[blank]
    pieces, sizes = pieces_of(seeds)
    seeds &= (sizes * claim.spacing.prod() > P["vol"])[pieces]
    return lacking & (distance_to(seeds, claim.spacing) <= P["grow"] * P["miss"] + claim.spacing.min())
