// A scenario's results by variant.

import { buildPath, get } from "../api.js";
import { createActionHandler } from "../components/actions.js";
import { createSelect } from "../components/choices.js";
import { renderIntervalChart } from "../components/interval-chart.js";
import { renderCard, renderTable } from "../components/layout.js";
import { renderLineChart } from "../components/line-chart.js";
import { renderBadge, renderEmptyState, renderNotice } from "../components/notices.js";
import { h } from "../dom.js";
import {
  formatDate,
  formatNumber,
  formatPercent,
  formatPrecisePercent,
  formatSignedPercent,
  LOCALE,
} from "../format.js";
import { createRegion } from "../region.js";
import { getParameter, setParameters } from "../url-state.js";
import { renderSettings } from "./summary.js";

// Results cost the service about 0.012 ms for each list, so polling takes at most 2% of a core.
const [MIN_REFRESH_MS, REFRESH_MS_PER_LIST] = [10_000, 0.6];
const DAY_MS = 86_400_000;
const TOTALS_SUMMARY =
  "Of lists with a user. Conversions and revenue count from the user's first list. " +
  "Events by type need a list_id.";
const ANONYMOUS_SUMMARY = "These were requested with no user, so they are not compared.";
const VERDICTS = {
  too_early: ["neutral", "too early to tell"],
  no_clear_difference: ["neutral", "no clear difference"],
  better: ["good", "better"],
  worse: ["bad", "worse"],
  sample_ratio_mismatch: ["warning", "sample ratio mismatch"],
};
const formatAmount = new Intl.NumberFormat(LOCALE, { maximumSignificantDigits: 4 }).format;
export const GOALS = {
  click_through: {
    title: "Click-through",
    description: "The share of a user's lists that get a click.",
    format: formatPrecisePercent,
  },
  conversion_rate: {
    title: "Conversion rate",
    description: "The share of users who convert after their first list.",
    format: formatPrecisePercent,
  },
  revenue_per_user: {
    title: "Revenue per user",
    description: "After returns, with the top 1% of paying users capped.",
    format: formatAmount,
  },
};

/** `onRestore` gets the `variants` and the `control` of an earlier comparison. */
export function createResults(name, onRestore) {
  const element = createRegion(
    () =>
      get(buildPath`admin/scenarios/${name}/results`, { comparison: getParameter("comparison") }),
    (response) => {
      const variants = Object.entries(response.variants).map(([label, results], index) => ({
        label,
        series: `variant-${index % 6}`,
        ...results,
      }));
      const hasLists = variants.some(({ lists }) => lists > 0);
      const hint = "They appear once lists are asked for with this scenario.";
      return [
        renderComparisonSelect(response, element.reload),
        response.sample_ratio.mismatch && renderRatioWarning(variants),
        hasLists
          ? renderCharts(variants, response)
          : h("div.card", renderEmptyState("No results yet", hint)),
        renderSettingsCard(variants, response, onRestore),
      ];
    },
    getRefreshInterval,
  );
  return element;
}

function getRefreshInterval({ variants, ended_at: endedAt }) {
  const listCount = Object.values(variants).reduce((sum, { lists }) => sum + lists, 0);
  return !endedAt && Math.max(MIN_REFRESH_MS, REFRESH_MS_PER_LIST * listCount);
}

function renderRatioWarning(variants) {
  const total = variants.reduce((sum, { users }) => sum + users, 0);
  const describe = ({ label, users, share }) =>
    h(
      "p",
      `${label} has ${formatPrecisePercent(users / total)} of the users, and a share of ${formatPrecisePercent(share)}.`,
    );
  return renderNotice("warning", [
    h("strong", "Sample ratio mismatch: the users are not split as the shares say"),
    variants.map(describe),
    h("p", "Do not trust these figures. Check whether requests fail in one variant."),
  ]);
}

function renderSettingsCard(variants, { comparison, control, ended_at: endedAt }, onRestore) {
  const renderVariant = ({ label, settings, share }) => {
    const title = h(
      "h3.title",
      h("span.name", label),
      label === control && renderBadge("neutral", "control"),
    );
    return h("div", title, renderSettings(settings, share));
  };
  const title = `Settings of comparison ${comparison}`;
  const byName = Object.fromEntries(variants.map(({ label, settings }) => [label, settings]));
  const onclick = createActionHandler("restore the settings", () =>
    onRestore({ variants: byName, control }),
  );
  const action = endedAt && h("button.button", { onclick }, "Restore these settings");
  return renderCard({ title, action }, h("div.side-by-side.settings", variants.map(renderVariant)));
}

function renderComparisonSelect({ comparison, comparisons, retention_days: days }, reload) {
  const toOption = ({ comparison, started_at: from, ended_at: to }) => [
    comparison,
    `Comparison ${comparison}: ${formatDate(from)} to ${to ? formatDate(to) : "now"}`,
  ];
  const onchange = ({ target }) => {
    setParameters({ comparison: target.value });
    reload();
  };
  const choice = createSelect(
    { "aria-label": "Comparison", onchange },
    comparisons.map(toOption),
    comparison,
  );
  const refresh = h(
    "button.button",
    { onclick: createActionHandler("refresh", reload) },
    "Refresh",
  );
  return h("div.inline", choice, refresh, h("p.summary", `Results are kept for ${days} days.`));
}

function renderCharts(variants, { goal, control, confidence }) {
  const others = variants.filter(({ label }) => label !== control);
  const renderVerdict = ({ label, verdict, summary }) =>
    h("li", h("strong", label), renderBadge(...VERDICTS[verdict]), h("p", summary));
  const summary =
    `By the goal: ${GOALS[goal].title.toLowerCase()}. Below, the true figure lies on its bar with ` +
    `${formatPercent(confidence)} confidence, and a gain whose bar crosses zero could be chance.`;
  const hasResults = (name) => name === goal || variants.some(({ goals }) => goals[name]);
  const goalNames = [...new Set([goal, ...Object.keys(GOALS)])].filter(hasResults);
  const anonymous = variants
    .filter(({ anonymous }) => anonymous.lists > 0)
    .map(({ label, anonymous }) => ({ label, ...anonymous }));
  return [
    others.length > 0 &&
      renderCard({ title: "Verdict", summary }, h("ul.verdicts", others.map(renderVerdict))),
    goalNames.map((name) => renderGoal(name, name === goal, variants, control)),
    renderCard(
      { title: "Click-through by day", summary: "Of lists with a user. Days are in UTC." },
      renderDailyChart(variants),
    ),
    renderCard(
      { title: "Totals", summary: TOTALS_SUMMARY },
      renderTotals(variants.map(subtractAnonymous)),
    ),
    anonymous.length > 0 &&
      renderCard(
        { title: "Lists with no user", summary: ANONYMOUS_SUMMARY },
        renderTotals(anonymous),
      ),
  ];
}

function renderGoal(name, isGoal, variants, control) {
  const { title, description, format } = GOALS[name];
  const means = variants.map(({ label, series, goals }) => ({
    label,
    series,
    interval: goals[name],
  }));
  const lifts = means
    .filter(({ label }) => label !== control)
    .map((row) => ({ ...row, interval: row.interval?.lift }));
  const renderChart = (heading, rows, format) =>
    h(
      "section.interval-chart",
      { "aria-label": heading },
      h("h3", heading),
      renderIntervalChart(rows, format),
    );
  return renderCard(
    { title, summary: description, action: isGoal && renderBadge("info", "goal") },
    h(
      "div.side-by-side",
      renderChart("Per user", means, format),
      lifts.length > 0 && renderChart(`Gain over ${control}`, lifts, formatSignedPercent),
    ),
  );
}

function subtractAnonymous({ anonymous, ...variant }) {
  const subtract = (total, part, keys) =>
    Object.fromEntries(keys.map((key) => [key, total[key] - (part?.[key] ?? 0)]));
  const events = Object.entries(variant.events).map(([type, total]) => [
    type,
    subtract(total, anonymous.events[type], ["count", "value"]),
  ]);
  const counts = subtract(variant, anonymous, ["lists", "impressions", "clicks"]);
  return { ...variant, ...counts, events: Object.fromEntries(events) };
}

function renderDailyChart(variants) {
  const daysWithUsers = variants.flatMap(({ days }) => days).filter(({ users }) => users > 0);
  const times = daysWithUsers.map(({ day }) => Date.parse(day));
  const start = Math.min(...times);
  const length = (Math.max(...times) - start) / DAY_MS + 1;
  if (length < 2) return renderEmptyState("No trend yet", "It appears on the second day.");
  const dates = Array.from({ length }, (_, index) => start + index * DAY_MS);
  const buildCurve = ({ label, series, days }) => {
    const rates = new Map(
      days.map((entry) => [Date.parse(entry.day), entry.per_user?.click_through]),
    );
    return { label, series, values: dates.map((date) => rates.get(date)) };
  };
  const short = { dateStyle: undefined, month: "short", day: "numeric", timeZone: "UTC" };
  return renderLineChart(
    "Click-through by day",
    dates.map((date) => formatDate(date, short)),
    variants.map(buildCurve),
    formatPrecisePercent,
  );
}

/** A column for each variant. */
function renderTotals(variants) {
  const types = new Set(variants.flatMap(({ events }) => Object.keys(events)));
  const buildTypeRows = (type) => {
    const getValue =
      (key) =>
      ({ events }) =>
        events[type]?.[key] ?? 0;
    const hasAmounts = variants.some(
      (entry) => ![0, getValue("count")(entry)].includes(getValue("value")(entry)),
    );
    return [
      [`“${type}” events`, getValue("count")],
      ...(hasAmounts ? [[`“${type}” amount`, getValue("value")]] : []),
    ];
  };
  const getImpressions = ({ impressions }) => impressions;
  const rows = [
    ["Users", ({ users }) => users],
    ["Lists served", ({ lists }) => lists],
    ...(variants.some(getImpressions) ? [["Impressions", getImpressions]] : []),
    ["Lists with a click", ({ clicks }) => clicks],
    ["Conversions", ({ conversions }) => conversions],
    ["Revenue", ({ revenue }) => revenue],
    ...[...types].flatMap(buildTypeRows),
  ].filter(([, getValue]) => getValue(variants[0]) !== undefined);
  const createColumn = (variant) => ({
    title: h("span.name", { title: variant.label }, variant.label),
    kind: "number",
    cell: ([, getValue]) => formatNumber(getValue(variant)),
  });
  const labels = { title: "Figure", cell: ([label]) => h("span.name", label) };
  return h("div.totals", renderTable([labels, ...variants.map(createColumn)], rows));
}
