// @ts-check
// A variant's settings, read-only.

import { renderDefinitions } from "../components/layout.js";
import { h } from "../dom.js";
import { renderClauses } from "../filters/chips.js";
import { parseFilter } from "../filters/clauses.js";
import { formatNumber, formatPrecisePercent, formatValues } from "../format.js";
import { formatFieldPath } from "../forms/field-labels.js";
import { describeBoost } from "./rules.js";
import { LISTS } from "./variant.js";

const MAX_LISTED_IDS = 10;

/** @type {Record<string, (value: any) => unknown>} */
const FORMATTERS = {
  list: (/** @type {keyof typeof LISTS} */ kind) => LISTS[kind] ?? kind,
  filter: (filter) => h("div.chips", renderClauses(parseFilter(filter))),
  boost: (boosts) => boosts.map(renderBoost),
  pin: (pins) => formatValues(pins.map(formatPin)),
  candidates: formatIds,
  exclude: formatIds,
  exclude_events: (periods) => formatValues(Object.entries(periods).map((pair) => pair.join(": "))),
};

/**
 * @param {Record<string, any>} settings As in the API.
 * @param {number} fraction Of the users.
 */
export function renderSettings({ share: _, ...settings }, fraction) {
  const pairs = Object.entries(settings)
    .filter(([, value]) => value !== null)
    .map(([name, value]) => [formatFieldPath(name), (FORMATTERS[name] ?? formatValue)(value)]);
  return renderDefinitions([["Share of traffic", formatPrecisePercent(fraction)], ...pairs]);
}

/** @param {unknown} value */
function formatValue(value) {
  if (typeof value === "boolean") return value ? "yes" : "no";
  return formatValues(value);
}

/** @param {string[]} ids */
function formatIds(ids) {
  if (ids.length > MAX_LISTED_IDS) return `${formatNumber(ids.length)} items`;
  return formatValues(ids) || "no item";
}

/** @param {{item_id: string, position: number}} pin */
function formatPin({ item_id: id, position }) {
  return `${id} at ${position}`;
}

/** @param {any} boost */
function renderBoost(boost) {
  const { by, exponent, half_km: halfKm } = boost;
  const amount = (by && `× ${by}`) || (halfKm && `halves every ${halfKm} km`);
  return h("div.chips", describeBoost(boost), amount || `to the power of ${exponent}`);
}
