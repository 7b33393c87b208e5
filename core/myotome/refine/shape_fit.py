"""Repairing only what a robust fit of the shape model plainly contradicts."""

import numpy as np

from myotome.imaging.meshing import Mesh
from myotome.machine import parallel_map
from myotome.progress import Progress
from myotome.refine import contest, detail
from myotome.refine.evidence import Evidence, Refined
from myotome.refine.recognition import Found, recognise
from myotome.shape.fitting import Fit, Stiffness

Q = dict(
    t0=1.0, t1=0.25, b1=0.35, b2=0.12, r1=1.3, r2=0.6, pts=150, fwd=0.3, snap=0.25, spread=3, rounds=2, t2=0.4
)
_FITTED_POINTS = 650
_LEAST_AGREEMENT = 0.45


def refine(evidence: Evidence, progress: Progress) -> Refined:
    labels = evidence.labels
    refined = Refined(labels.with_data(labels.data.copy(order="K")))
    for found in recognise(evidence, refined):
        progress.check()
        _repair(found, evidence, refined)
    return refined


def _repair(found: Found, evidence: Evidence, refined: Refined) -> None:
    placement = found.placement
    limb = current = placement.limb
    stiffness = Stiffness(
        [*np.geomspace(Q["t0"], Q["t1"], 6)], ((Q["r1"], Q["b1"]), (Q["r2"], Q["b2"])), Q["pts"], Q["fwd"]
    )
    fits = {label: Fit(placement, label, stiffness) for label in placement.shapes}
    for turn in range(int(Q["rounds"])):

        def claim(label: int) -> contest.Claim | None:
            fit = fits[label]
            if label not in current.labels.boxes:
                return None
            observed = current.surface(label, drawn=limb.labels.data) if turn else limb.surfaces[label]
            if len(observed) < 6:
                return None
            fit.run(fit.target(observed.thinned(_FITTED_POINTS)), (Q["t2"], 0.3, Q["t1"]) if turn else None)
            target = fit.target(observed)
            surface = fit.snapped(target, Q["snap"], int(Q["spread"]))
            if max(target.match(surface, 4).agreement(0.3 * fit.size)) < _LEAST_AGREEMENT:
                return None
            return contest.Claim(
                limb, label, Mesh(surface.points, fit.shape.mesh.faces), fit.shape.cut, fit.size
            )

        claims = {one.label: one for one in parallel_map(claim, fits) if one}
        current = limb.with_data(contest.settle(limb, claims))
    for label in fits.keys() - claims.keys():
        refined.flag(found.values[label], limb.side, "the shape model did not fit, so it was left as it was.")
    detail.carry(found, current.labels.data, claims, evidence.labels.data, refined.labels.data)
