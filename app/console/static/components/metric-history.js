// One metric over the published models.

import { h, setChildren } from "../dom.js";
import { createTabs } from "./choices.js";
import { renderCard } from "./layout.js";
import { renderLineChart } from "./line-chart.js";
import { renderEmptyState } from "./notices.js";
import { METRICS, SERIES } from "./quality.js";

/** `runs` are newest first. */
export function renderMetricHistoryCard(runs) {
  const published = runs.filter((run) => run.model_version !== null).reverse();
  const filterByMetric = (name) =>
    published.filter(({ report }) => report.model?.[name] !== undefined);
  const names = Object.keys(METRICS).filter(
    (name) => METRICS[name].better && filterByMetric(name).length > 1,
  );
  const heading = { title: "Quality over time", summary: "Each published model, by version." };
  if (!names.length)
    return renderCard(
      heading,
      renderEmptyState("No trend yet", "It appears with the second measured model."),
    );
  const chart = h("div.stack");
  const show = (name) => setChildren(chart, renderMetricHistory(filterByMetric(name), name));
  const labels = Object.fromEntries(names.map((name) => [name, METRICS[name].title]));
  return renderCard({ ...heading, action: createTabs("metric", "Metric", labels, show) }, chart);
}

function renderMetricHistory(runs, name) {
  const { title, format } = METRICS[name];
  const curves = Object.entries(SERIES).map(([series, label]) => {
    return { series, label, values: runs.map(({ report }) => report[series]?.[name]) };
  });
  const versions = runs.map((run) => run.model_version);
  return renderLineChart(`${title} by model version`, versions, curves, format);
}
