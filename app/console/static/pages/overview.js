// The record counts, the serving model and the next training run.

import { get, session } from "../api.js";
import { renderBars, renderHistogram } from "../components/bar-chart.js";
import { renderCard, renderDefinitions, renderPageHeader } from "../components/layout.js";
import { renderServingBadge } from "../components/models.js";
import { renderEmptyState } from "../components/notices.js";
import { renderMetricCharts } from "../components/quality.js";
import { renderRelativeTime } from "../components/relative-time.js";
import {
  getPollInterval,
  isUnfinished,
  loadLatestRuns,
  renderRunState,
} from "../components/runs.js";
import {
  renderArrivals,
  renderDominantUser,
  renderNewEventTypes,
  renderUnpostedItems,
} from "../components/traffic.js";
import { h } from "../dom.js";
import { formatBytes, formatCount, formatNumber } from "../format.js";
import { createUploadCard } from "../imports/upload.js";
import { createRegion } from "../region.js";
import { buildFragment } from "../url-state.js";
import { renderOnboarding } from "./onboarding.js";

const COUNTS = { users: "Users", items: "Items", events: "Events", ratings: "Ratings" };
const TRAFFIC_REFRESH_MS = 30_000;

// One instance per session, so that an import continues while other pages are open.
let uploadCard = null;
session.addEventListener("signout", () => (uploadCard = null));

export function renderOverviewPage() {
  let traffic; // it costs more than the rest, so it is polled less often
  const state = createRegion(
    () => Promise.all([loadLatestRuns(), get("admin/stats"), get("admin/models")]),
    ([runs, stats, models]) => {
      if (!stats.items && !stats.users) return renderOnboarding();
      if (!traffic?.isConnected) traffic = createTrafficRegion();
      return renderDashboard(stats, runs, models.items, traffic);
    },
    ([runs]) => getPollInterval(runs),
  );
  const header = renderPageHeader("Overview", "What the store holds, and what is serving.");
  uploadCard ??= createUploadCard();
  const onimported = () => {
    state.reload();
    traffic?.reload();
  };
  return h("div.stack", { onimported }, header, state, uploadCard);
}

function createTrafficRegion() {
  return createRegion(
    () => get("admin/traffic"),
    (response) => [renderDominantUser(response), renderArrivals(response)],
    () => TRAFFIC_REFRESH_MS,
  );
}

function renderDashboard(stats, runs, models, traffic) {
  const renderCount = ([name, label]) =>
    h("div.card", h("dt", label), h("dd", formatNumber(stats[name])));
  const details = h("a.button", { href: buildFragment("training") }, "All figures");
  const quality = { title: "Quality against simple rules", action: details };
  return [
    renderRunState(runs, stats),
    h("dl.counts", Object.entries(COUNTS).map(renderCount)),
    renderUnpostedItems(stats),
    renderNewEventTypes(stats),
    traffic,
    h(
      "div.side-by-side",
      (stats.events > 0 || !stats.ratings) && renderEventsCard(stats),
      stats.ratings > 0 && renderRatingsCard(stats),
      renderServingCard(stats, runs, models),
    ),
    stats.model &&
      renderCard(quality, renderMetricCharts(stats.model.report, ["ndcg", "recall", "rmse"])),
  ];
}

function renderRatingsCard({ histogram: counts, scale }) {
  const summary = `On a scale of ${formatNumber(scale.min)} to ${formatNumber(scale.max)}.`;
  return renderCard({ title: "Ratings given", summary }, renderHistogram(counts));
}

function renderEventsCard({ event_types: types }) {
  const rows = Object.entries(types)
    .filter(([, count]) => count > 0)
    .sort(([, a], [, b]) => b - a)
    .map(([type, value]) => ({ label: h("span.name", type), value, text: formatNumber(value) }));
  const chart = rows.length
    ? h("div.ranked-bars", renderBars(rows))
    : renderEmptyState("No events or ratings yet", "Import some below.");
  return renderCard({ title: "Events by type" }, chart);
}

function renderServingCard(
  { model, next_run_at: nextRunAt, last_write_at: lastWriteAt },
  runs,
  models,
) {
  const title = "Serving model";
  const due = nextRunAt
    ? new Date(nextRunAt) < Date.now()
      ? "due now"
      : renderRelativeTime(nextRunAt)
    : "not scheduled";
  const times = [
    [
      "Next run",
      (runs.some(isUnfinished) && "under way") || (model?.pinned ? "paused by a rollback" : due),
    ],
    lastWriteAt && ["Last write", renderRelativeTime(lastWriteAt)],
  ];
  if (!model) {
    const hint = [
      "Lists show popular items until the first ",
      h("a", { href: buildFragment("training") }, "training run"),
      ".",
    ];
    return renderCard({ title }, renderEmptyState("No model yet", hint), renderDefinitions(times));
  }
  const modelFields = [
    ["Version", model.version],
    ["Trained", renderRelativeTime(model.created_at)],
    ["Learned from", formatCount(model.events, "record")],
    ["Size", formatBytes(model.size_bytes)],
  ];
  return renderCard(
    { title, action: renderServingBadge(models) },
    renderDefinitions([...modelFields, ...times]),
  );
}
