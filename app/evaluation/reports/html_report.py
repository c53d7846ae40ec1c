"""An evaluation's results as a self-contained HTML page without scripts."""

from collections.abc import Iterator, Sequence
from importlib.resources import files
from xml.etree.ElementTree import Element, tostring

from app.evaluation.fold import RATING_COUNT_BANDS
from app.evaluation.reports import tables
from app.evaluation.reports.charts import COLOUR_COUNT, Point, render_line_chart
from app.evaluation.reports.markup import build_element
from app.evaluation.results import METRIC_LABELS, EvaluationReport, MethodResult

DIMENSION_CHARTS = {
    "Hybrid methods by size (the paper's Figure 3)": ("cimf", "psmf", "csmf", "jsmf"),
    "Factorisations by size": ("cimf", "pmf", "ismf", "rsvd"),
}
# These methods take precedence when there are more methods than colours.
CHART_PRIORITY = ("cimf", "served", "pmf", "rsvd", "biases", "ubcf", "ibcf", "item-coupled")


def render_html(report: EvaluationReport) -> str:
    title, results = f"Evaluation of {report.data.source}", report.results
    head = build_element(
        "head",
        build_element("meta", charset="utf-8"),
        build_element("meta", name="viewport", content="width=device-width, initial-scale=1"),
        build_element("title", title),
        build_element("style", files(__package__).joinpath("report.css").read_text("utf-8")),
    )
    main = build_element(
        "main",
        build_element("h1", title),
        build_element("p", report.summary),
        build_element("div", *_render_best_methods(results), class_="leaders"),
        _render_table(tables.build_overview_table(report)),
        *map(_render_table, tables.build_cimf_tables(report)),
        *_render_dimension_charts(results),
        *_render_rating_count_charts(results),
        *map(_render_table, tables.build_fallback_tables(report)),
        *map(_render_table, tables.build_settings_tables(report)),
    )
    page = build_element("html", head, build_element("body", main), lang="en")
    return "<!doctype html>\n" + tostring(page, "unicode", method="html")


def _render_best_methods(results: Sequence[MethodResult]) -> Iterator[Element]:
    for key, select_best in (("rmse", min), ("mae", min), ("ndcg", max)):
        means = {
            result.label: result.measures[key].mean for result in results if key in result.measures
        }
        if means:
            label = select_best(means, key=means.__getitem__)
            texts = f"Best {METRIC_LABELS[key]}", f"{means[label]:.4f}", label
            children = map(build_element, ("small", "strong", "span"), texts, strict=True)
            yield build_element("div", *children)


def _render_section(title: str, note: str, content: Element) -> Element:
    return build_element("section", build_element("h2", title), build_element("p", note), content)


def _render_table(table: tables.TextTable) -> Element:
    header = build_element("tr", *(build_element("th", name) for name in table.header))
    rows = (build_element("tr", *map(_render_cell, row)) for row in table.rows)
    element = build_element("table", build_element("thead", header), build_element("tbody", *rows))
    return _render_section(table.title, table.note, build_element("div", element, class_="wide"))


def _render_cell(cell: tables.TableCell) -> Element:
    annotation = build_element("small", cell.annotation)
    return build_element("td", cell.text, annotation, class_="leads" if cell.is_best else "")


def _render_dimension_charts(results: Sequence[MethodResult]) -> Iterator[Element]:
    def render_chart(methods: Sequence[str], key: str) -> Element:
        lines = {
            method: {
                str(result.dims): Point(result.measures[key].mean, result.measures[key].sd)
                for result in results
                if result.method == method
            }
            for method in methods
        }
        return render_line_chart(METRIC_LABELS[key], "Dimensions", list(lines[methods[0]]), lines)

    note = "Lower is better. Bars reach one standard deviation over the folds."
    for title, names in DIMENSION_CHARTS.items():
        methods = [name for name in names if any(result.method == name for result in results)]
        if len(methods) > 1:
            charts = (render_chart(methods, key) for key in tables.ERROR_METRICS)
            yield _render_section(title, note, build_element("div", *charts, class_="charts"))


def _render_rating_count_charts(results: Sequence[MethodResult]) -> Iterator[Element]:
    # Results are in ascending order of dimension, so each method keeps its largest.
    by_method = {str(result.method): result for result in results if result.by_item_ratings}
    names = dict.fromkeys([*(name for name in CHART_PRIORITY if name in by_method), *by_method])
    charted = [by_method[name] for name in names][:COLOUR_COUNT]
    if not charted:
        return
    errors_by_band = charted[0].by_item_ratings
    bands = [band for band in RATING_COUNT_BANDS if band in errors_by_band]

    def render_chart(key: str) -> Element:
        lines = {
            result.label: {
                band: Point(getattr(result.by_item_ratings[band], key)) for band in bands
            }
            for result in charted
        }
        return render_line_chart(METRIC_LABELS[key], "Training ratings of the item", bands, lines)

    counts = "; ".join(f"{errors_by_band[band].ratings:,}" for band in bands)
    note = f"Held-out ratings in each band: {counts}."
    charts = build_element("div", *map(render_chart, tables.ERROR_METRICS), class_="charts")
    yield _render_section("Error by how many ratings an item has", note, charts)
