"""Whether a method measures what the reference measures.

A subject may give several pairs, such as two legs. `subjects` numbers each pair's subject from 0.
"""

import numpy as np
from scipy import special

from myotome.analysis.statistics import ALPHA, FEWEST, Row, mean_interval, mean_squares


def subject_means(values: np.ndarray, subjects: np.ndarray) -> np.ndarray:
    return np.bincount(subjects, values) / np.bincount(subjects)


def bland_altman(differences: np.ndarray, subjects: np.ndarray) -> Row:
    """The bias, and the limits for one measurement.

    The variance within subjects is added back, so that one leg's error cannot cancel the other's.
    """
    means, sizes = subject_means(differences, subjects), np.bincount(subjects)
    bias = float(means.mean())
    if len(means) < FEWEST:
        return {"bias": bias}
    within = ((differences - means[subjects]) ** 2).sum() / max(len(differences) - len(means), 1)
    sd = np.sqrt(means.var(ddof=1) + (1 - np.mean(1 / sizes)) * within)
    low, high = mean_interval(bias, means.std(ddof=1), len(means))
    limits = {"limit_low": bias - 1.96 * sd, "limit_high": bias + 1.96 * sd}
    return {"bias": bias, "bias_ci_low": low, "bias_ci_high": high} | limits


def icc(table: np.ndarray, subjects: int) -> Row:
    """Shrout and Fleiss's ICC(2,1) of targets by raters. Its interval counts `subjects`, not targets."""
    if subjects < FEWEST:
        return {}
    n, k = table.shape
    rows, raters, error = mean_squares(table)
    total = rows + (k - 1) * error + k * (raters - error) / n
    if total < 1e-20:
        return {}
    value = (rows - error) / total
    if not error:
        return {"icc": value}
    # Satterthwaite's degrees of freedom, as McGraw and Wong give them.
    a = k * value / (n * (1 - value))
    b = 1 + a * (n - 1)
    free = (a * raters + b * error) ** 2 / ((a * raters) ** 2 + (b * error) ** 2 / (subjects - 1)) * (k - 1)
    upper = special.fdtri(subjects - 1, free, 1 - ALPHA / 2)
    lower = special.fdtri(free, subjects - 1, 1 - ALPHA / 2)
    rest = k * raters + (k * n - k - n) * error
    return {
        "icc": value,
        "icc_ci_low": n * (rows - upper * error) / (upper * rest + n * rows),
        "icc_ci_high": n * (lower * rows - error) / (rest + n * lower * rows),
    }


def equivalence(differences: np.ndarray, margin: float) -> Row:
    """Two one-sided t-tests that the mean of the subjects' differences lies within ± `margin`."""
    from statsmodels.stats.weightstats import DescrStatsW

    if len(differences) < FEWEST or differences.std() < 1e-12:
        return {"margin": margin}
    return {"margin": margin, "p_equivalence": float(DescrStatsW(differences).ttost_mean(-margin, margin)[0])}
