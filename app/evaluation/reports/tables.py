"""An evaluation's results as text tables, for both the terminal and the HTML report."""

from collections.abc import Sequence
from typing import NamedTuple

from app.evaluation.results import METRIC_LABELS, EvaluationReport, MethodResult

# The methods that the paper compares with CIMF, by table title.
PAPER_COMPARISONS = {
    "Matrix factorisation (the paper's Table 2)": ("pmf", "ismf", "rsvd"),
    "Collaborative filtering (the paper's Table 3)": ("ubcf", "ibcf"),
    "Hybrid methods (the paper's Figure 3)": ("psmf", "csmf", "jsmf"),
}
ERROR_METRICS = ("mae", "rmse")
BASIS_LABELS = {
    "neighbours": "Rated neighbours",
    "coupled": "Coupled neighbours",
    "mean": "No neighbour",
}


class TableCell(NamedTuple):
    text: str
    annotation: str = ""
    is_best: bool = False


class TextTable(NamedTuple):
    title: str
    note: str
    header: list[str]
    rows: list[list[TableCell]]


def build_overview_table(report: EvaluationReport) -> TextTable:
    results, is_temporal = report.results, report.plan.is_temporal
    keys = [key for key in METRIC_LABELS if any(key in result.measures for result in results)]

    def build_cell(result: MethodResult, key: str) -> TableCell:
        if (summary := result.measures.get(key)) is None:
            return TableCell("-")
        digits = 2 if key == "fit_seconds" else 4
        margin = summary.standard_error if is_temporal else summary.sd
        means = [other.measures[key].mean for other in results if key in other.measures]
        best_mean = min(means) if key in ERROR_METRICS else max(means)
        is_best = key != "fit_seconds" and summary.mean == best_mean
        annotation = "" if margin is None else f"±{margin:.{digits}f}"
        return TableCell(f"{summary.mean:.{digits}f}", annotation, is_best)

    spread = "its standard error, by user" if is_temporal else "standard deviation over the folds"
    header = ["Method", *(METRIC_LABELS[key] for key in keys)]
    rows = [
        [TableCell(result.label), *(build_cell(result, key) for key in keys)] for result in results
    ]
    return TextTable("All methods", f"Mean and {spread}.", header, rows)


def build_cimf_tables(report: EvaluationReport) -> list[TextTable]:
    """Return a table for each of `PAPER_COMPARISONS` that the report has results for."""
    cimf_results = [result for result in report.results if result.method == "cimf"]
    note = "In brackets, the paper's “Improve”: 100 x (this error - CIMF's). Above 0 favours CIMF."
    tables = []
    for title, names in PAPER_COMPARISONS.items():
        baselines = [result for name in names for result in report.results if result.method == name]
        if cimf_results and baselines:
            # A method without dimensions is compared with the largest CIMF only.
            variants = cimf_results[::-1] if baselines[0].dims else cimf_results[-1:]
            labels = dict.fromkeys(baseline.method.upper() for baseline in baselines)
            rows = [
                _build_improvement_row(cimf, baselines, key)
                for cimf in variants
                for key in ERROR_METRICS
            ]
            tables.append(TextTable(title, note, ["Error", *labels, "CIMF"], rows))
    return tables


def build_fallback_tables(report: EvaluationReport) -> list[TextTable]:
    """Return one table, or none if no method has fallbacks."""

    def build_cell(result: MethodResult, basis: str) -> TableCell:
        if (errors := result.by_basis.get(basis)) is None:
            return TableCell("-")
        rating_count = sum(subset.ratings for subset in result.by_basis.values())
        return TableCell(f"{errors.ratings / rating_count:.1%}", f"({errors.rmse:.4f})")

    rows = [
        [TableCell(result.label), *(build_cell(result, basis) for basis in BASIS_LABELS)]
        for result in report.results
        if result.by_basis
    ]
    note = "Share of the held-out ratings, with their RMSE in brackets."
    header = ["Method", *BASIS_LABELS.values()]
    return [TextTable("What predictions rest on", note, header, rows)] if rows else []


def build_settings_tables(report: EvaluationReport) -> list[TextTable]:
    """Return one table, or none if no method has hyperparameters."""
    rows = [
        [
            TableCell(result.label),
            TableCell(", ".join(f"{name} {value:g}" for name, value in result.settings.items())),
        ]
        for result in report.results
        if result.settings
    ]
    note = "Each method had the same search, on a validation part that is never scored."
    return [TextTable("Chosen settings", note, ["Method", "Settings"], rows)] if rows else []


def _build_improvement_row(
    cimf: MethodResult, baselines: Sequence[MethodResult], key: str
) -> list[TableCell]:
    cimf_error = cimf.measures[key].mean
    errors = [result.measures[key].mean for result in baselines if result.dims in (cimf.dims, None)]
    min_error = min(cimf_error, *errors)
    return [
        TableCell(f"{METRIC_LABELS[key]} {cimf.dims}D"),
        *(
            TableCell(f"{error:.4f}", f"({100 * (error - cimf_error):+.2f})", error == min_error)
            for error in errors
        ),
        TableCell(f"{cimf_error:.4f}", is_best=cimf_error == min_error),
    ]
