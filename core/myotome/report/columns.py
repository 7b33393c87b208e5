"""The tables, their columns, and what each column means. The workbook and the manual both quote this."""

from typing import TYPE_CHECKING

from myotome.analysis.metrics import METRICS

if TYPE_CHECKING:
    import pandas as pd

OVERALL = "All structures"
POOLED = "All structures pooled"
REFERENCE = "reference"

_WHO = ("case", "subject", "split", "structure", "label")
_SCORES = (*METRICS, "status", "reference_ml", "predicted_ml", "held_out", "reference_from_model")
_MEASURED = (
    *("case", "subject", "structure", "label", "side", "method"),
    *("volume_ml", "length_mm", "mean_csa_mm2", "max_csa_mm2", "median_signal_z", "cut_off"),
    *("sagittal_angle_deg", "coronal_angle_deg", "fat_fraction_percent", "lean_volume_ml"),
    *("partly_labelled", "signal_channel", "z_region", "erosion_mm", "held_out", "from_model"),
)
_TESTED = (
    *("metric", "structure", "label", "method_a", "method_b", "test", "n", "statistic", "p", "p_adjusted"),
    *("difference", "effect_size", "n_zero", "left_out", "df", "df_error", "epsilon", "p_uncorrected"),
    *("methods", "note"),
)
_SPREAD = ("mean", "sd", "median", "q1", "q3", "ci_low", "ci_high")
_SUMMARY = ("method", "metric", "n", "cases", "missed", "invented", *_SPREAD)
_COUNTS = ("label", "n", "cases", "missed", "invented", "n_zero", "left_out", "pairs", "n_cut_off", "runs")
_DIFFERENCE = ("difference", "ci_low", "ci_high", "effect_size", "statistic", "df", "p", "p_adjusted", "note")

# Each table's title and first columns. Its key is the name of its CSV file and of its sheet.
TABLES: dict[str, tuple[str, tuple[str, ...]]] = {
    "summary": ("Accuracy: summary", ("structure", "label", *_SUMMARY)),
    "metrics": ("Accuracy of each case", (*_WHO, "method", *_SCORES)),
    "summary_by_side": ("Accuracy by side: summary", ("structure", "label", "side", *_SUMMARY)),
    "metrics_by_side": ("Accuracy by side", (*_WHO, "side", "method", *_SCORES)),
    "summary_by_third": ("Accuracy by thirds: summary", ("structure", "label", "third", *_SUMMARY)),
    "metrics_by_third": ("Accuracy by thirds", (*_WHO, "side", "third", "method", *_SCORES)),
    "metrics_pooled": ("Accuracy of all structures pooled", (*_WHO, "method", *_SCORES)),
    "metrics_averaged": (
        "Training runs averaged",
        ("subject", "structure", "label", "method", "runs", *METRICS),
    ),
    "statistics": ("Tests between methods", _TESTED),
    "statistics_pooled": ("Tests on pooled structures", _TESTED),
    "best_methods": (
        "Best method for each structure",
        (
            "structure",
            "label",
            "metric",
            "method",
            "mean",
            "missed",
            "runner_up",
            "runner_up_mean",
            "n",
            "methods",
        ),
    ),
    "measurements": ("Measurements", _MEASURED),
    "measurements_slab": ("Measurements in the slab", _MEASURED),
    "area_profiles": ("Area profiles", (*_MEASURED[:6], "position_percent", "position_mm", "csa_mm2")),
    "asymmetry": (
        "Left-right asymmetry",
        ("case", "subject", "structure", "method", "metric", "left", "right", "asymmetry_percent", "cut_off"),
    ),
    "agreement": (
        "Agreement with the reference",
        (
            *("metric", "structure", "label", "method", "n", "pairs", "left_out", "reference_mean"),
            *("bias", "bias_percent", "bias_ci_low", "bias_ci_high", "limit_low", "limit_high"),
            *("icc", "icc_ci_low", "icc_ci_high", "p", "p_adjusted", "margin", "p_equivalence", "note"),
        ),
    ),
    "statistics_measurements": ("Rater study: volume and signal", _TESTED),
    "measurements_by_group": (
        "Measurements by group",
        ("metric", "structure", "label", "group", "time", "n", "n_cut_off", *_SPREAD),
    ),
    "group_tests": (
        "Tests between groups",
        ("metric", "structure", "label", "time", "group_a", "group_b", "test", "n", *_DIFFERENCE),
    ),
    "change": (
        "Change between time points",
        (
            "metric",
            "structure",
            "label",
            "group",
            "time_from",
            "time_to",
            "n",
            "change_percent",
            *_DIFFERENCE,
        ),
    ),
    "unpaired": ("What is lacking", ("case", "method", "lacks")),
    "provenance": ("How each result was made", ("case", "method", "source")),
}

TITLES = {
    "dice": "Dice",
    "precision": "Precision",
    "sensitivity": "Sensitivity",
    "rve_percent": "RVE (%)",
    "abs_rve_percent": "Absolute RVE (%)",
    "hd_mm": "HD (mm)",
    "hd95_mm": "HD95 (mm)",
    "assd_mm": "ASSD (mm)",
    "volume_ml": "Volume (ml)",
    "reference_ml": "Reference (ml)",
    "predicted_ml": "Predicted (ml)",
    "lean_volume_ml": "Lean volume (ml)",
    "length_mm": "Length (mm)",
    "mean_csa_mm2": "Mean area (mm²)",
    "max_csa_mm2": "Largest area (mm²)",
    "csa_mm2": "Area (mm²)",
    "median_signal_z": "Median signal (z)",
    "sagittal_angle_deg": "Sagittal angle (°)",
    "coronal_angle_deg": "Coronal angle (°)",
    "fat_fraction_percent": "Fat fraction (%)",
    "p_adjusted": "p (Holm)",
    "ci_low": "95% CI from",
    "ci_high": "95% CI to",
    **{name: name.upper() for name in ("sd", "q1", "q3", "icc")},
    **{name: name for name in ("n", "p", "df")},
}

DEFINITIONS = {
    "dice": "Twice the shared voxels, over the sum of the reference's and the prediction's voxels.",
    "precision": "The share of the prediction's voxels that lie in the reference.",
    "sensitivity": "The share of the reference's voxels that lie in the prediction.",
    "rve_percent": "Predicted minus reference volume, in percent of the reference volume.",
    "hd_mm": "The largest distance from a surface voxel of either map to the other's surface. A surface "
    "voxel has a face neighbour outside its structure or the image. Distances run between voxel centres.",
    "hd95_mm": "The larger of the two directed 95th percentiles of those distances.",
    "assd_mm": "The mean of those distances over both surfaces pooled.",
    "status": "ok, missed (only in the reference) or invented (only in the prediction). The last two score "
    "Dice 0 and have no distances. A structure that neither holds has no row.",
    "held_out": "False for a model's result on a labelled case that is neither a test case nor out of fold, "
    "or whose subject the model learnt from. Such rows enter no summary, test or figure of accuracy or "
    "agreement.",
    "reference_from_model": "True if the reference began as a model's output, which flatters that model.",
    "from_model": "True if the result is, or began as, a model's output.",
    "third": "One of three parts of equal length along the reference's axis. Each takes its share of the "
    "whole structure's voxels and surface distances; what lies beyond an end counts to that end.",
    "volume_ml": "The number of voxels times the volume of one.",
    "length_mm": "The extent along the structure's axis, its first principal axis. Each end is the mean "
    "position of the outermost layer of voxels plus half a layer. Specks of under 2% of the volume, 5 mm or "
    "a slice beyond the rest, are ignored. In a slab, or where a structure fills both end slices of the "
    "scan, the axis is the line that best fits the centres of its slices.",
    "mean_csa_mm2": "The mean area perpendicular to the axis: the volume without specks, over the length.",
    "csa_mm2": "The mean area perpendicular to the axis in one of 20 segments of equal length, counted from "
    "the head end.",
    "max_csa_mm2": "The largest of those 20 areas.",
    "sagittal_angle_deg": "The angle, from 0 to 90, between the scanner's axial plane and the axis as seen "
    "from the side. Empty unless the structure is at least a tenth longer than it is wide.",
    "coronal_angle_deg": "The same angle as seen from the front.",
    "median_signal_z": "The structure's median in signal_channel, minus the mean of z_region, over the "
    "standard deviation of z_region. The region is every voxel of the scan, or with foreground those above "
    "Otsu's threshold.",
    "fat_fraction_percent": "The mean over voxels of fat / (fat + water), from the channels marked as Dixon "
    "fat and water, without correction for T1 or T2*.",
    "lean_volume_ml": "The volume times one minus the fat fraction of the uneroded structure.",
    "map_NAME_mean": "With _median, _sd and _voxels: the values of the map NAME in the "
    "structure, where it has any.",
    "erosion_mm": "Fat fraction and maps use only voxels whose centre is further than this from every voxel "
    "outside the structure.",
    "cut_off": "True if the structure reaches a face of the image or an unlabelled slice, so that its size "
    "describes only a part. The ends of a slab do not count unless the scan stops short of them.",
    "partly_labelled": "True if the structure reaches an unlabelled slice. Its sizes are then left empty.",
    "asymmetry_percent": "Right minus left, in percent of their mean.",
    "n": "The number of subjects. A subject's scans, sides and structures are averaged before any test.",
    "ci_low": "With ci_high: Student's 95% confidence interval of the mean or of the difference.",
    "difference": "a minus b, or later minus earlier: the median for wilcoxon, otherwise the mean.",
    "effect_size": "wilcoxon: the rank-biserial correlation. rm-anova: partial eta squared. tukey: the "
    "difference over the root of the error mean square. welch-t: Hedges' g. paired-t: Cohen's dz.",
    "p": "Two-sided, and empty with too few subjects: under 6 for wilcoxon, under 3 for other tests. "
    "wilcoxon drops zero differences and gives ties their mean rank. rm-anova has the Greenhouse-Geisser "
    "correction. In the agreement table the test is wilcoxon.",
    "p_adjusted": "Holm's adjustment over all structures and pairs for one metric and test. Rows that span "
    "structures are a family of their own. tukey allows for its pairs itself, "
    "and is adjusted over structures.",
    "left_out": "Values that only one of the two has, such as the distances of a structure that one missed.",
    "bias": "The mean over subjects of the method's value minus the reference's.",
    "limit_low": "With limit_high: the bias ± 1.96 standard deviations of a single difference, including the "
    "variance between one subject's sides and scans.",
    "icc": "ICC(2,1), two-way random and absolute agreement, over all pairs. Its "
    "95% interval counts subjects.",
    "p_equivalence": "The larger p of two one-sided t-tests that the bias lies within ± margin.",
}


def title(column: str) -> str:
    """A column's name for people. The user's own columns keep their spelling."""
    if column.startswith("map_"):
        return " ".join(column.removeprefix("map_").rsplit("_", 1))
    if column in TITLES or not any(column in columns for _, columns in TABLES.values()):
        return TITLES.get(column, column)
    words = column.replace("_percent", " (%)").replace("_mm", " (mm)").split("_")
    words = [word.upper() if word in ("ci", "icc", "a", "b") else word for word in words]
    return " ".join([words[0] if words[0] in ("n", "p", "df", "ICC") else words[0].capitalize(), *words[1:]])


def digits(column: "pd.Series") -> int | None:
    """The decimals worth showing of a column, or None if it holds no numbers. Files keep them all."""
    name = str(column.name)
    if column.dtype.kind not in "if":
        return None
    if name.startswith("p_") or name == "p":
        return 4
    if name in _COUNTS or column.dtype.kind == "i":
        return 0
    return 1 if name.endswith(("_percent", "_mm2", "_deg")) else 2 if name.endswith(("_mm", "_ml")) else 3


def shown(value: object, places: int | None) -> str:
    """A cell for people to read. A tiny p is never shown as zero."""
    if value is None or value != value:
        return ""
    if isinstance(value, bool):
        return "yes" if value else "no"
    if places is None or not isinstance(value, int | float):
        return str(value)
    return "< 0.0001" if places == 4 and value < 1e-4 else f"{value:z.{places}f}"


def sheet_column(name: str) -> str:
    """The name under which a column of the subject sheet comes along, kept apart from ours."""
    ours = any(name in TABLES[table][1] for table in TABLES if "case" in TABLES[table][1])
    return f"sheet {name}" if ours or name.startswith(("_", "map_")) else name
