// A user's interactions, as badges and as a timeline.

import { h } from "../dom.js";
import { formatDate, formatNumber, LOCALE } from "../format.js";
import { renderItemLink } from "./item.js";
import { renderRating } from "./rating.js";

const EVENT_STYLES = new Map([
  ["view", ["viewed", "neutral"]],
  ["click", ["clicked", "neutral"]],
  ["interaction", ["chose", "info"]],
  ["cart", ["in cart", "info"]],
  ["play", ["played", "info"]],
  ["purchase", ["bought", "good"]],
  ["like", ["liked", "good"]],
  ["dislike", ["disliked", "bad"]],
  ["return", ["returned", "bad"]],
]);

/** Takes a rating or an event. */
export function renderInteractionBadge({ rating = null, type }) {
  if (rating !== null) return renderRating(rating);
  const [word, tone] = getEventStyle(type ?? "interaction");
  return h(`span.event-badge.${tone}`, word);
}

/** Events, newest first, under their days. */
export function renderTimeline(events) {
  const days = Map.groupBy(events, ({ timestamp }) =>
    timestamp ? formatDate(timestamp) : "Undated",
  );
  const renderDay = ([title, dayEvents]) =>
    h("li", h("h3", title), h("ol", dayEvents.map(renderEvent)));
  return h("ol.timeline", [...days].map(renderDay));
}

function renderEvent(event) {
  const { type, value, timestamp } = event;
  const clock = timestamp && new Date(timestamp).toLocaleTimeString(LOCALE, { timeStyle: "short" });
  const amount = (value ?? 1) !== 1 && `× ${formatNumber(value)}`;
  const details = h(
    "div",
    renderInteractionBadge(event),
    amount && h("span", amount),
    h("span", clock),
  );
  return h(`li.${getEventStyle(type)[1]}`, renderItemLink(event), details);
}

function getEventStyle(type) {
  return EVENT_STYLES.get(type) ?? [type, "info"];
}
