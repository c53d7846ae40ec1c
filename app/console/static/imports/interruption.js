// @ts-check
// What an import had stored when it was stopped, or when its connection was lost.

import { catchNotFound, get } from "../api.js";
import { renderNotice } from "../components/notices.js";
import { h } from "../dom.js";
import { formatList, formatNumber } from "../format.js";
import { createRegion, IDLE_POLL_MS } from "../region.js";

/**
 * @typedef {object} ImportState An import's record, or else its last progress message.
 * @property {string} [status] Only a record has it.
 * @property {Record<string, number>} [stored]
 * @property {Record<string, number>} [total]
 */

/**
 * Shows the counts of `lastProgress` until the service gives the final ones.
 * @param {string} importId
 * @param {ImportState} lastProgress
 * @param {{reason: string, onRetry: () => void, onSettled: () => void}} options
 */
export function renderInterruption(importId, lastProgress, { reason, onRetry, onSettled }) {
  /** @returns {Promise<ImportState>} */
  async function loadState() {
    try {
      return (await get(`admin/imports/${importId}`).catch(catchNotFound)) ?? { status: "failed" };
    } catch {
      return lastProgress;
    }
  }

  /** @param {ImportState} state */
  function renderState(state) {
    if (isFinal(state)) onSettled();
    if (state.status === "succeeded")
      return renderNotice("good", [
        h("p", reason),
        h("p", `It finished anyway. ${formatStored(state)}`),
      ]);
    const lines = [
      h("p", h("strong", reason)),
      h(
        "p",
        `${formatStored(state)} It is safe to import the same files again: no row counts twice.`,
      ),
    ];
    return renderNotice("warning", lines, h("button.button", { onclick: onRetry }, "Import again"));
  }

  return createRegion(loadState, renderState, (state) => !isFinal(state) && IDLE_POLL_MS);
}

/** @param {ImportState} state */
function isFinal({ status }) {
  return status !== undefined && status !== "running";
}

/** @param {ImportState} state */
function formatStored(state) {
  const { stored = {}, total = {} } = state;
  const counts = Object.entries(total)
    .filter(([, count]) => count > 0)
    .map(([kind, count]) => `${formatNumber(stored[kind] ?? 0)} of ${formatNumber(count)} ${kind}`);
  if (isFinal(state))
    return counts.length ? `Stored: ${formatList(counts)}.` : "Nothing was stored.";
  return counts.length
    ? `Stored so far: at least ${formatList(counts)}.`
    : "Some rows may be stored. The count appears here once the service answers.";
}
