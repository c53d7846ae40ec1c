// @ts-check
// Daily record counts, and data quality warnings.

import { h } from "../dom.js";
import { formatCount, formatDate, formatList, formatNumber, formatPercent } from "../format.js";
import { buildFragment } from "../url-state.js";
import { renderCard } from "./layout.js";
import { renderEmptyState, renderNotice } from "./notices.js";

/**
 * @typedef {object} Traffic The response of `GET /admin/traffic`.
 * @property {string[]} days
 * @property {Record<string, number[]>} events
 * @property {number[]} ratings
 * @property {number[]} impressions
 * @property {{id: string, records: number, share: number} | null} top_user
 */

const DAY_MS = 86_400_000;
const MIN_DOMINANT_SHARE = 1 / 3;
const MIN_DOMINANT_RECORDS = 50;
const MIN_UNPOSTED_SHARE = 0.2;
const MAX_NAMED_TYPES = 5;

/** @param {Traffic} traffic */
export function renderArrivals({ days, events, ratings, impressions }) {
  /** @type {[string, number[]][]} */
  const allSeries = [...Object.entries(events), ["ratings", ratings], ["impressions", impressions]];
  const series = allSeries
    .map(([label, counts]) => ({ label, counts, total: counts.reduce((a, b) => a + b) }))
    .filter(({ total }) => total > 0)
    .sort((a, b) => b.total - a.total);
  const title = "Arrivals by day";
  if (!series.length)
    return renderCard({ title }, renderEmptyState("No dated events or ratings yet"));

  const dates = days.map((date) => formatDate(date, { timeZone: "UTC" }));
  /** @param {(typeof series)[number]} entry */
  const renderSeries = ({ label, counts, total }) => {
    const max = Math.max(...counts);
    const columns = counts.map((count, index) => {
      const text = `${dates[index]}: ${formatNumber(count)}`;
      return h("li", { title: text, "aria-label": text, style: { "--share": count / max } });
    });
    const chart = h("ol", { "aria-label": `${label} by day` }, columns);
    return h("li", h("span.name", label), chart, h("span.figure", formatNumber(total)));
  };
  const lastIndex = Math.max(...series.map(({ counts }) => counts.findLastIndex(Boolean)));
  const isStale = Date.now() - Date.parse(days[lastIndex]) > 2 * DAY_MS;
  const summary = "By timestamp, in UTC. A user counts once for an item, a type and a day.";
  const axis = h("li.dates", h("div", h("span", dates[0]), h("span", dates.at(-1))));
  return renderCard(
    { title, summary },
    isStale && renderNotice("neutral", `Nothing is dated after ${dates[lastIndex]}.`),
    h("ul.arrivals", series.map(renderSeries), axis),
  );
}

/** @param {Traffic} traffic */
export function renderDominantUser({ top_user: user }) {
  if (!user || user.share < MIN_DOMINANT_SHARE || user.records < MIN_DOMINANT_RECORDS) return null;
  return renderNotice("warning", [
    "One user id, ",
    h("a", { href: buildFragment("users", { id: user.id }) }, user.id),
    `, has ${formatPercent(user.share)} of all events and ratings. It may be a bot, or a placeholder `,
    "that many guests share. Give each guest their own id.",
  ]);
}

/** @param {{items: number, unposted_items: number}} stats */
export function renderUnpostedItems({ items, unposted_items: count }) {
  if (!count) return null;
  const advice =
    count === items
      ? "Post the catalogue, so that lists have titles and filters, and new items can appear."
      : "Lists leave such items out once most activity is on posted items. " +
        "Check that the log and the catalogue use the same ids.";
  return renderNotice(
    count / items >= MIN_UNPOSTED_SHARE ? "warning" : "neutral",
    `${formatNumber(count)} of ${formatCount(items, "item")} (${formatPercent(count / items)}) appear only in ` +
      `ratings or events, and were never posted to the catalogue. ${advice}`,
  );
}

/** @param {{new_event_types: string[]}} stats */
export function renderNewEventTypes({ new_event_types: names }) {
  if (!names.length) return null;
  const quoted = names.slice(0, MAX_NAMED_TYPES).map((name) => `“${name}”`);
  if (names.length > quoted.length) quoted.push(`${names.length - quoted.length} more`);
  const link = h("a.button", { href: buildFragment("settings") }, "Check the roles");
  return renderNotice(
    "info",
    `New event types got a role from their name: ${formatList(quoted)}.`,
    link,
  );
}
