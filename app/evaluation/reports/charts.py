"""Line charts with error bars, as inline SVG."""

import math
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple
from xml.etree.ElementTree import Element

from app.evaluation.reports.markup import build_element

WIDTH, HEIGHT = 520, 300
LEFT, RIGHT, TOP, BOTTOM = 56, 508, 12, 252  # the plot area
SERIES_SPACING = 3  # a horizontal offset, so that series with close values do not overlap
COLOUR_COUNT = 8  # the number of `series-*` classes in report.css


class Point(NamedTuple):
    value: float
    sd: float = 0


type Series = Mapping[str, Point]  # by category


def render_line_chart(
    title: str, x_label: str, categories: Sequence[str], lines: Mapping[str, Series]
) -> Element:
    points = [point for series in lines.values() for point in series.values()]
    ticks = _choose_ticks(
        min(value - sd for value, sd in points), max(value + sd for value, sd in points)
    )
    step = (RIGHT - LEFT) / len(categories)
    x_by_category = {name: LEFT + step * (index + 0.5) for index, name in enumerate(categories)}

    def to_y(value: float) -> float:
        return BOTTOM - (value - ticks[0]) / (ticks[-1] - ticks[0]) * (BOTTOM - TOP)

    def render_series(name: str, x_offset: float) -> Iterator[Element]:
        series = lines[name]
        vertices = [
            (x_by_category[key] + x_offset, series[key]) for key in categories if key in series
        ]
        path = " ".join(f"{x:.1f},{to_y(point.value):.1f}" for x, point in vertices)
        yield build_element("polyline", points=path)
        for x, (value, sd) in vertices:
            tooltip = build_element("title", f"{name}: {value:.4f}")
            yield build_element("line", x1=x, x2=x, y1=to_y(value - sd), y2=to_y(value + sd))
            yield build_element("circle", tooltip, cx=x, cy=to_y(value), r=3.5)

    svg = build_element("svg", viewBox=f"0 0 {WIDTH} {HEIGHT}", role="img", aria_label=title)
    for tick in ticks:
        y = to_y(tick)
        svg.append(build_element("line", x1=LEFT, x2=RIGHT, y1=y, y2=y, class_="grid"))
        svg.append(build_element("text", f"{tick:g}", x=LEFT - 8, y=y + 4, text_anchor="end"))
    for name, x in x_by_category.items():
        svg.append(build_element("text", name, x=x, y=BOTTOM + 20, text_anchor="middle"))
    centre = (LEFT + RIGHT) / 2
    svg.append(build_element("text", x_label, x=centre, y=HEIGHT - 6, text_anchor="middle"))
    legend = build_element("ul", class_="legend")
    for index, name in enumerate(lines):
        css_class = f"series-{index % COLOUR_COUNT}"
        x_offset = SERIES_SPACING * (index - (len(lines) - 1) / 2)
        svg.append(build_element("g", *render_series(name, x_offset), class_=css_class))
        legend.append(build_element("li", name, class_=css_class))
    return build_element("figure", build_element("figcaption", title), svg, legend)


def _choose_ticks(low: float, high: float) -> list[float]:
    """Return about five round numbers that enclose the range."""
    min_step = max(high - low, abs(high) / 1000, 1e-6) / 5
    power = 10.0 ** math.floor(math.log10(min_step))
    step = next(power * factor for factor in (1, 2, 5, 10) if power * factor >= min_step)
    return [index * step for index in range(math.floor(low / step), math.floor(high / step) + 2)]
