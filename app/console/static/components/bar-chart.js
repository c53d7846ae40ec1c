// Bar charts. They are ordinary lists, so they reflow, and a screen reader gets every figure.

import { h } from "../dom.js";
import { formatCompact, formatCount, formatNumber } from "../format.js";

const MAX_LABELLED_BARS = 11;

/**
 * Rows of {label, value, text, series}, drawn from zero. `maxValue` is the value that fills a
 * track.
 */
export function renderBars(rows, maxValue = Math.max(...rows.map(({ value }) => Math.abs(value)))) {
  const renderBar = ({ label, value, text, series = "model" }) => {
    const length = { "--share": maxValue ? Math.min(1, Math.abs(value) / maxValue) : 0 };
    const track = h("span.track", h(`span.${value < 0 ? "against" : series}`, { style: length }));
    return h("li", h("span.label", label), track, h("span.figure", text));
  };
  return h("ul.bars", rows.map(renderBar));
}

export function renderHistogram(counts) {
  const maxCount = Math.max(...counts.map(({ count }) => count));
  const renderColumn = ({ rating, count }) => {
    const title = `${formatCount(count, "rating")} of ${formatNumber(rating)}`;
    const bar = h(
      "span.column",
      { style: { "--share": count / maxCount } },
      h("span", formatCompact(count)),
    );
    return h("li", { title, "aria-label": title }, bar, h("span.label", formatNumber(rating)));
  };
  return h(
    counts.length > MAX_LABELLED_BARS ? "ol.histogram.dense" : "ol.histogram",
    counts.map(renderColumn),
  );
}
