// A line chart. Positions are percentages, so it fits any width.

import { h, svg } from "../dom.js";

const MAX_LABELS = 6;
const GRID = [0, 0.5, 1];

/**
 * `xLabels` label the horizontal axis. Each of `curves` is {series, label, values}, with a value or
 * undefined for each label. `format` formats a value.
 */
export function renderLineChart(title, xLabels, curves, format) {
  const visibleCurves = curves.filter(({ values }) => values.some(isDefined));
  const values = visibleCurves.flatMap(({ values }) => values.filter(isDefined));
  const margin = (Math.max(...values) - Math.min(...values)) * 0.15 || 0.01;
  const [low, high] = [Math.max(0, Math.min(...values) - margin), Math.max(...values) + margin];
  const x = (index) => `${3 + (94 * index) / (xLabels.length - 1)}%`;
  const y = (value) => `${(100 * (high - value)) / (high - low)}%`;

  const renderGridLine = (share) => {
    const value = low + share * (high - low);
    const line = svg("line.rule", { x1: 0, x2: "100%", y1: y(value), y2: y(value) });
    return [line, svg("text.tick", { x: -8, y: y(value) }, format(value))];
  };
  const renderAxisLabel = (label, index) =>
    index % Math.ceil(xLabels.length / MAX_LABELS) === 0 &&
    svg("text", { x: x(index), y: "100%", dy: 18 }, label);
  const renderCurve = ({ series, label, values }) => {
    const points = [...values.entries()].filter(([, value]) => isDefined(value));
    const marks = points.map(([index, value], pointIndex) => {
      const [fromIndex, from] = points[pointIndex - 1] ?? points[pointIndex];
      const tooltip = svg("title", `${label}, ${xLabels[index]}: ${format(value)}`);
      const line = svg("line", { x1: x(fromIndex), y1: y(from), x2: x(index), y2: y(value) });
      return [line, svg("circle", { cx: x(index), cy: y(value), r: 3 }, tooltip)];
    });
    return svg(`g.${series}`, marks);
  };
  const ariaAttributes = { role: "img", "aria-label": title };
  const plot = svg(
    "svg",
    ariaAttributes,
    GRID.map(renderGridLine),
    xLabels.map(renderAxisLabel),
    visibleCurves.toReversed().map(renderCurve),
  );
  const legend = visibleCurves.map(({ series, label }) => h(`li.${series}`, label));
  return [h("div.trend", plot), h("ul.legend.centred", legend)];
}

function isDefined(value) {
  return value !== undefined;
}
