// A run's held-out metrics, beside those of the baselines.

import { h, setChildren } from "../dom.js";
import { capitalizeText, formatCount, formatPercent, formatPrecisePercent } from "../format.js";
import { renderBars } from "./bar-chart.js";
import { createTabs } from "./choices.js";
import { renderCard } from "./layout.js";
import { renderBadge, renderEmptyState } from "./notices.js";

const formatDecimal = (value) => value.toFixed(3);

export const SERIES = {
  model: "Model",
  trending: "Trending",
  sequential_rules: "What came next",
  popularity: "Best-sellers",
  frequency: "Their usual",
  biases: "Averages",
};
// `better` is the direction in which a figure improves, where a comparison means something.
export const METRICS = {
  ndcg: {
    title: "List quality",
    hint: "Right items near the top (NDCG)",
    better: 1,
    format: formatDecimal,
  },
  recall: {
    title: "Choices predicted",
    hint: "Found in the list (recall)",
    better: 1,
    format: formatPrecisePercent,
  },
  rmse: {
    title: "Rating error",
    hint: "Lower is better (RMSE)",
    better: -1,
    format: formatDecimal,
  },
  mae: {
    title: "Typical miss",
    hint: "Of a rating; lower is better (MAE)",
    better: -1,
    format: formatDecimal,
  },
  coverage: {
    title: "Range shown",
    hint: "Share of the catalogue in lists",
    format: formatPercent,
  },
  interval_coverage: {
    title: "Ratings in range",
    hint: "Within the predicted range; 80% is right",
    format: formatPercent,
    full: 1,
  },
};
const SPLITS = {
  time: "Tested on the latest activity, having learned from what came before.",
  random: "Tested on a random part of the activity.",
};

export function renderQualityCard(report, title) {
  const charts = h("div");
  const show = (part) =>
    setChildren(charts, renderMetricCharts(part === "new" ? report.cold : report));
  const parts = { known: "Items with a history", new: "New items" };
  const splitReason = report.split === "random" && report.split_reason;
  const summary = [SPLITS[report.split], splitReason && ` ${capitalizeText(splitReason)}`];
  if (report.incremental) {
    summary.push(` Measured by run #${report.validation.run_id}; little has changed since.`);
  }
  return renderCard(
    { title, summary, action: createTabs("items", "Items measured", parts, show) },
    charts,
  );
}

/** A chart for each of the named metrics that could be measured. */
export function renderMetricCharts(metrics, names = Object.keys(METRICS)) {
  const measured = names.filter((name) => metrics?.model?.[name] !== undefined);
  if (!measured.length)
    return renderEmptyState("Not measured", "There was too little data to hold some out.");
  return h(
    "div.stack",
    h(
      "div.metrics",
      measured.map((name) => renderMetricChart(metrics, name)),
    ),
    h(
      "p.summary",
      `Measured on ${formatCount(metrics.held_out, "record")} that the model had not seen.`,
    ),
  );
}

export function renderImportanceCard({ attributes = {} }) {
  const rows = Object.entries(attributes)
    .sort(([, a], [, b]) => b - a)
    .map(([name, value]) => ({
      label: h("span.name", name),
      value,
      text: formatPercent(value),
      series: "attribute",
    }));
  const chart = rows.length
    ? h("div.ranked-bars", renderBars(rows))
    : renderEmptyState(
        "No attributes",
        "Give items attributes, and new ones can be recommended before anyone rates them.",
      );
  return renderCard(
    { title: "Details that matter", summary: "How much the model relies on each attribute." },
    chart,
  );
}

function renderMetricChart(metrics, name) {
  const { title, hint, better, format, full } = METRICS[name];
  const rows = Object.entries(SERIES)
    .map(([series, label]) => ({ series, label, value: metrics[series]?.[name] }))
    .filter(({ value }) => value !== undefined)
    .map((row) => ({ ...row, text: format(row.value) }));
  const header = h("header", h("h3", title), better && renderGainBadge(rows, better));
  return h(
    "div.metric",
    { role: "group", "aria-label": title },
    header,
    h("p.summary", hint),
    renderBars(rows, full),
  );
}

/** The model against the stronger baseline. */
function renderGainBadge([model, ...baselines], better) {
  const [bestBaseline] = baselines.sort((a, b) => better * (b.value - a.value));
  if (!bestBaseline?.value) return null;
  const gain = (better * (model.value - bestBaseline.value)) / bestBaseline.value;
  const size = formatPercent(Math.abs(gain));
  if (size === formatPercent(0)) return renderBadge("neutral", "level");
  return gain > 0 ? renderBadge("good", `${size} better`) : renderBadge("warning", `${size} worse`);
}
