// The training page: run progress, model quality, retraining and rollback.

import { catchNotFound, get, post } from "../api.js";
import { createActionHandler } from "../components/actions.js";
import { createIcon } from "../components/icons.js";
import { renderCard, renderPageHeader } from "../components/layout.js";
import { renderMetricHistoryCard } from "../components/metric-history.js";
import { renderModelsCard, renderRollbackNotice } from "../components/models.js";
import { renderEmptyState, renderNotice } from "../components/notices.js";
import { renderImportanceCard, renderQualityCard } from "../components/quality.js";
import {
  createRunHistory,
  getPollInterval,
  isUnfinished,
  loadLatestRuns,
  renderRunState,
} from "../components/runs.js";
import { h } from "../dom.js";
import { createRegion } from "../region.js";
import { buildFragment, getParameter } from "../url-state.js";

const METRIC_HISTORY_RUN_COUNT = 200;

export function renderTrainingPage() {
  const createPostHandler = (description, route) =>
    createActionHandler(description, () =>
      post(route).finally(() => statusRegion.reload({ inBackground: true })),
    );
  const retrain = h(
    "button.button.primary",
    { onclick: createPostHandler("start a run", "admin/retrain") },
    createIcon("retrain"),
    "Retrain now",
  );
  const history = createRunHistory();
  const results = createRegion(loadResults, (data) => showResults(data, createPostHandler));

  // Only this small region is polled. The others reload when it shows that they are out of date.
  let previousState = null;
  const statusRegion = createRegion(
    () => Promise.all([loadLatestRuns(), get("admin/models"), get("admin/stats")]),
    ([runs, { items: models }, stats]) => {
      const state = JSON.stringify([runs.map(({ id, status }) => [id, status]), models]);
      if (previousState && state !== previousState)
        for (const region of [results, history]) region.reload({ inBackground: true });
      previousState = state;
      retrain.disabled = runs.some((run) => isUnfinished(run) && run.trigger === "manual");
      return [renderRunState(runs, stats), renderRollbackNotice(models, createPostHandler)];
    },
    ([runs]) => getPollInterval(runs),
  );

  const header = renderPageHeader(
    "Training",
    "Each run is tested on data that it has not seen, before its model serves.",
    retrain,
  );
  return h(
    "div.stack",
    header,
    statusRegion,
    results,
    renderCard({ title: "Run history" }, history),
  );
}

async function loadResults() {
  const runId = getParameter("run");
  const [models, runs, selectedRun] = await Promise.all([
    get("admin/models"),
    get("admin/runs", { limit: METRIC_HISTORY_RUN_COUNT }),
    /^\d{1,9}$/.test(runId) ? get(`admin/runs/${runId}`).catch(catchNotFound) : null,
  ]);
  return {
    models: models.items,
    runs: runs.items.filter(({ report }) => report),
    runId,
    selectedRun,
  };
}

function showResults({ models, runs, runId, selectedRun }, createPostHandler) {
  const serving = models.find((model) => model.serving);
  const otherRun = selectedRun?.report && selectedRun.id !== serving?.run_id ? selectedRun : null;
  const report = (otherRun ?? serving)?.report;
  const back = h("a.button", { href: buildFragment("training") }, "Show the serving model");
  const title = otherRun
    ? `Quality of run #${otherRun.id}`
    : `Quality of model ${serving?.version}`;
  return [
    runId &&
      !selectedRun?.report &&
      renderNotice(
        "warning",
        selectedRun ? `Run #${runId} has no figures.` : `There is no run #${runId}.`,
      ),
    otherRun &&
      renderNotice(
        "neutral",
        `These figures are from run #${otherRun.id}, whose model is not serving.`,
        back,
      ),
    report
      ? [
          renderQualityCard(report, title),
          h("div.columns", renderMetricHistoryCard(runs), renderImportanceCard(report)),
        ]
      : h(
          "div.card",
          renderEmptyState(
            "No model yet",
            "Its quality and what it relies on appear here after the first run.",
          ),
        ),
    models.length > 0 && renderModelsCard(models, createPostHandler),
  ];
}
