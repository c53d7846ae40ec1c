// The stored models, with controls to activate one.

import { h } from "../dom.js";
import { formatBytes, formatNumber } from "../format.js";
import { buildFragment } from "../url-state.js";
import { renderCard, renderTable } from "./layout.js";
import { renderBadge, renderNotice } from "./notices.js";
import { METRICS } from "./quality.js";
import { renderRelativeTime } from "./relative-time.js";

/**
 * `createPostHandler(description, route)` gives a handler that posts to an admin route and
 * refreshes the page.
 */
export function renderModelsCard(models, createPostHandler) {
  const serving = models.find((model) => model.serving)?.version;
  const renderLink = ({ version, run_id: run }) =>
    h("a", { href: buildFragment("training", { run }) }, `Model ${version}`);
  const createMetricColumn = (name) => ({
    title: METRICS[name].title,
    kind: "number optional",
    cell: ({ report }) =>
      report.model?.[name] === undefined ? "–" : METRICS[name].format(report.model[name]),
  });
  const renderState = (model) => {
    if (model.damaged) return renderBadge("bad", "damaged");
    if (model.serving) return renderServingBadge(models);
    const verb = model.version < serving ? "Roll back" : "Switch";
    const onclick = createActivationHandler(model, verb, createPostHandler);
    return h(
      "button.button.small",
      { onclick, "aria-label": `${verb} to model ${model.version}` },
      verb,
    );
  };
  const columns = [
    { title: "Version", cell: renderLink },
    { title: "Trained", cell: (model) => renderRelativeTime(model.created_at) },
    createMetricColumn("ndcg"),
    createMetricColumn("rmse"),
    { title: "Records", kind: "number optional", cell: ({ events }) => formatNumber(events) },
    { title: "Size", kind: "number optional", cell: (model) => formatBytes(model.size_bytes) },
    { title: "State", kind: "number", cell: renderState },
  ];
  const summary = "A rollback takes effect on every worker at once.";
  return renderCard({ title: "Models", summary }, renderTable(columns, models));
}

export function renderServingBadge(models) {
  if (models.some((model) => model.pinned)) return renderBadge("warning", "rolled back");
  return findNewerModel(models)
    ? renderBadge("warning", "serving, not the newest")
    : renderBadge("good", "serving");
}

/** Returns a notice if the serving model is not the newest. */
export function renderRollbackNotice(models, createPostHandler) {
  const serving = models.find((model) => model.serving);
  if (serving?.pinned) {
    const text = `Rolled back to model ${serving.version}. Scheduled training waits until you resume or retrain.`;
    const onclick = createPostHandler("resume the schedule", "admin/models/resume");
    return renderNotice("warning", text, h("button.button", { onclick }, "Resume schedule"));
  }
  const newer = findNewerModel(models);
  if (!newer) return null;
  const text = `A newer model exists: model ${newer.version}. Model ${serving.version} serves until you switch or the next run ends.`;
  const onclick = createActivationHandler(newer, "Switch", createPostHandler);
  return renderNotice(
    "warning",
    text,
    h("button.button", { onclick }, `Use model ${newer.version}`),
  );
}

function findNewerModel(models) {
  const serving = models.find((model) => model.serving);
  return models.find(({ version, damaged }) => !damaged && version > serving?.version);
}

function createActivationHandler({ version }, verb, createPostHandler) {
  return createPostHandler(
    `${verb.toLowerCase()} to model ${version}`,
    `admin/models/${version}/activate`,
  );
}
