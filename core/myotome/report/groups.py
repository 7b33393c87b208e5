"""The lab's own question: measurements by group, and their change between time points."""

import re
from collections.abc import Iterator
from itertools import combinations

import pandas as pd

from myotome.analysis import statistics
from myotome.report.columns import sheet_column
from myotome.report.comparisons import adjusted
from myotome.report.csv_files import PLAIN_NUMBER
from myotome.report.findings import Findings, Row, as_table
from myotome.report.summaries import measures, spread
from myotome.text import natural_order

_USUAL = {"group": "group|arm|cohort", "time": r"time[\W_]?(point)?|visit|session"}
_EARLY = re.compile(r"(baseline|base|bl|pre|preop|before|screening)\b", re.IGNORECASE)
_MOST_LEVELS = 8


def sheet_values(findings: Findings, role: str) -> tuple[str, dict[str, str]]:
    """The column that holds the "group" or the "time", chosen or by its usual heading, and its
    cells by case.
    """
    usual = (name for name in findings.sheet_columns if re.fullmatch(_USUAL[role], name, re.IGNORECASE))
    chosen = getattr(findings.settings, role)
    name = sheet_column(chosen) if chosen else next(usual, "")
    return name, {case: cells[name] for case, cells in findings.attributes.items() if name in cells}


def chosen_rows(findings: Findings, table: str) -> pd.DataFrame:
    """One result's measurements for each case."""
    frame, method = findings[table], findings.settings.measured
    return frame[frame["method"] == method if method else frame["_final"]] if len(frame) else frame


def grouped_rows(findings: Findings) -> pd.DataFrame:
    """The chosen rows, in the slab if there is one, with their `group` and `time`. Empty without either."""
    frame = chosen_rows(findings, "measurements_slab" if findings.settings.slab else "measurements")
    columns = {role: sheet_values(findings, role)[1] for role in _USUAL}
    columns = {role: cells for role, cells in columns.items() if 0 < len(set(cells.values())) <= _MOST_LEVELS}
    frame = frame.assign(group="", time="").assign(
        **{role: frame["case"].map(cells) for role, cells in columns.items()}
    )
    return frame.dropna(subset=list(_USUAL)) if columns else frame[:0]


def in_order(levels: pd.Series) -> list[str]:
    names = list(levels.unique())
    if all(PLAIN_NUMBER.fullmatch(name) for name in names):
        return sorted(names, key=float)
    return sorted(names, key=lambda name: (not _EARLY.match(name), natural_order(name)))


def add_groups(findings: Findings) -> None:
    for role in _USUAL:
        name, cells = sheet_values(findings, role)
        if len(set(cells.values())) > _MOST_LEVELS:
            findings.notes.append(
                f"'{name}' has more than {_MOST_LEVELS} values, so it was not used as the {role}."
            )
        elif cells and (lacking := len(findings.attributes) - len(cells)):
            findings.notes.append(
                f"Cases without a value for '{name}' are left out of the groups: {lacking}."
            )
    frame = grouped_rows(findings)
    if frame.empty:
        return
    metrics, groups, times = measures(frame), in_order(frame["group"]), in_order(frame["time"])
    frame = frame.assign(_group=frame["group"].map(groups.index), _time=frame["time"].map(times.index))
    frame = frame.sort_values(["label", "_time", "_group"], kind="stable")
    keys = ["structure", "label", "group", "time"]
    findings.put("measurements_by_group", spread(frame, keys, metrics, n_cut_off=("cut_off", "sum")))
    tests: list[Row] = []
    changes: list[Row] = []
    for (label, structure), rows in frame.groupby(["label", "structure"]):
        about = {"structure": structure, "label": label}
        for time, now in rows.groupby("time", sort=False):
            means = now.groupby(["group", "subject"])[metrics].mean()
            tests += [about | {"time": time} | test for test in _between(means, groups)]
        for earlier, later in combinations(times, 2):
            before, change = _change(rows, metrics, earlier, later)
            span = about | {"time_from": earlier, "time_to": later}
            changes += [span | test for test in _within(before, change)]
            tests += [about | {"time": f"{earlier} to {later}"} | test for test in _between(change, groups)]
    for name, found in (("group_tests", tests), ("change", changes)):
        table = as_table(name, found)
        findings.put(name, adjusted(table, [table["metric"]]))
    if frame["cut_off"].any():
        findings.notes.append(
            "The groups or time points include structures that the scan cuts off, whose sizes depend on its "
            "coverage. A standard slab makes them comparable."
        )
    if not findings.settings.measured and frame["method"].nunique() > 1:
        findings.notes.append(
            "The groups or time points use each case's reference, or else its newest result: "
            f"{', '.join(frame['method'].unique())}."
        )


def _change(rows: pd.DataFrame, metrics: list[str], earlier: str, later: str) -> list[pd.DataFrame]:
    """Each subject's earlier values and their change, taken side by side on the same limb."""
    before, after = (
        rows[rows["time"] == time].groupby(["group", "subject", "side"])[metrics].mean()
        for time in (earlier, later)
    )
    change = after - before
    return [one.groupby(level=["group", "subject"]).mean() for one in (before.where(change.notna()), change)]


def _within(before: pd.DataFrame, change: pd.DataFrame) -> Iterator[Row]:
    for group, changed in change.groupby(level="group"):
        for metric, values in changed.items():
            if len(values := values.dropna()):
                row = {"metric": metric, "group": group} | statistics.paired_t(values.to_numpy())
                level = before[metric].reindex(values.index).mean()
                yield row | (
                    {"change_percent": 100 * values.mean() / level}
                    if level and metric != "median_signal_z"
                    else {}
                )


def _between(means: pd.DataFrame, groups: list[str]) -> Iterator[Row]:
    """`means` is by group and subject. People who are in both groups, as with two knees, are paired."""
    present = {group: rows.droplevel("group") for group, rows in means.groupby(level="group")}
    for first, second in combinations([group for group in groups if group in present], 2):
        for metric in means:
            a, b = present[first][metric].dropna(), present[second][metric].dropna()
            row = {"metric": metric, "group_a": first, "group_b": second}
            if len(paired := (a - b).dropna()):
                yield row | {"test": "paired-t"} | statistics.paired_t(paired.to_numpy())
            elif len(a) and len(b):
                yield row | {"test": "welch-t"} | statistics.welch_t(a.to_numpy(), b.to_numpy())
