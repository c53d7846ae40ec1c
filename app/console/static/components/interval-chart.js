// Estimates with their intervals, on one axis that includes zero.

import { h } from "../dom.js";

/** Rows of {label, series, interval}. An interval is {estimate, low, high}, or null if unknown. */
export function renderIntervalChart(rows, format) {
  const ends = rows.flatMap(({ interval }) => (interval ? [interval.low, interval.high] : []));
  const [min, max] = [Math.min(0, ...ends), Math.max(0, ...ends)];
  const toPosition = (value) => `${(100 * (value - min)) / (max - min || 1)}%`;
  const renderMarks = ({ estimate, low, high }) => {
    const style = {
      "--zero": toPosition(0),
      "--low": toPosition(low),
      "--estimate": toPosition(estimate),
      "--high": toPosition(high),
    };
    return [
      h("span.axis", { style }, h("span.range"), h("span.point")),
      h("span.figure", h("strong", format(estimate)), ` ${format(low)} to ${format(high)}`),
    ];
  };
  const renderRow = ({ label, series, interval }) =>
    h(
      `li.${series}`,
      h("span.name", label),
      interval ? renderMarks(interval) : h("span.muted", "Too few users so far"),
    );
  return h("ul.intervals", rows.map(renderRow));
}
