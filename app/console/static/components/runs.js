// Training runs in progress, and the run history.

import { get } from "../api.js";
import { h } from "../dom.js";
import { capitalizeText, formatCount, formatDuration } from "../format.js";
import { IDLE_POLL_MS } from "../region.js";
import { buildFragment } from "../url-state.js";
import { renderTable } from "./layout.js";
import { createProgressBar, renderBadge, renderEmptyState, renderNotice } from "./notices.js";
import { createPagedRegion } from "./paged-region.js";
import { renderRelativeTime } from "./relative-time.js";

const TONES = {
  queued: "neutral",
  running: "info",
  succeeded: "good",
  skipped: "neutral",
  failed: "bad",
};
const TRIGGERS = { manual: "By hand", schedule: "Schedule", early: "New data" };
const PAGE_SIZE = 10;
const BUSY_POLL_MS = 500;

const COLUMNS = [
  {
    title: "Run",
    cell: ({ id, report }) =>
      report ? h("a", { href: buildFragment("training", { run: id }) }, `#${id}`) : `#${id}`,
  },
  { title: "Status", cell: ({ status }) => renderBadge(TONES[status], status) },
  { title: "Outcome", cell: renderOutcome },
  { title: "Trigger", kind: "optional", cell: ({ trigger }) => TRIGGERS[trigger] },
  {
    title: "Started",
    kind: "optional",
    cell: (run) => run.started_at && renderRelativeTime(run.started_at),
  },
  {
    title: "Took",
    kind: "number",
    cell: (run) => run.finished_at && formatDuration(run.started_at, run.finished_at),
  },
];

/** The newest two: one can be queued while another runs. */
export async function loadLatestRuns() {
  return (await get("admin/runs", { limit: 2 })).items;
}

export function getPollInterval(runs) {
  return runs.some(isUnfinished) ? BUSY_POLL_MS : IDLE_POLL_MS;
}

export function isUnfinished(run) {
  return run.finished_at === null;
}

/** The current run's progress, or why the last run published no model, if still relevant. */
export function renderRunState(runs, { last_write_at: lastWriteAt }) {
  const currentRun = runs.findLast(isUnfinished);
  if (currentRun) {
    const stage = `Run #${currentRun.id}: ${currentRun.stage ?? "waiting for a trainer"}`;
    return renderNotice(
      "info",
      createProgressBar("Training").update(stage, currentRun.progress || null),
    );
  }
  const [last] = runs;
  if (last?.status === "failed")
    return renderNotice("bad", [
      `Run #${last.id} failed `,
      renderRelativeTime(last.finished_at),
      `: ${last.error}`,
    ]);
  const isManualSkip = last?.status === "skipped" && last.trigger === "manual";
  const isOutdated = isManualSkip && new Date(lastWriteAt) > new Date(last.finished_at);
  return (
    isManualSkip &&
    !isOutdated &&
    renderNotice("warning", `Run #${last.id} was skipped: ${last.reason}`)
  );
}

export function createRunHistory() {
  return createPagedRegion(
    "pages",
    (cursor) => get("admin/runs", { cursor, limit: PAGE_SIZE }),
    (runs) => (runs.length ? renderTable(COLUMNS, runs) : renderEmptyState("No runs yet")),
  );
}

function renderOutcome({ model_version: version, counts, reason, error }) {
  if (version === null) return capitalizeText(error ?? reason ?? "");
  const events = counts.events ?? counts.interactions; // the only kind that 0.1.0 had
  const data = `${formatCount(counts.ratings + events, "record")}, ${formatCount(counts.items, "item")}`;
  return [`Model ${version} `, h("span.muted.optional", `· ${data}`)];
}
