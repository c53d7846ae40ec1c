// A time as "5 minutes ago", kept current, with the full date as its tooltip.

import { h } from "../dom.js";
import { LOCALE } from "../format.js";

const SECONDS_BY_UNIT = { year: 31_557_600, month: 2_629_800, day: 86_400, hour: 3600, minute: 60 };
const REFRESH_MS = 20_000;
const relativeFormat = new Intl.RelativeTimeFormat(LOCALE);

export function renderRelativeTime(time) {
  return h(
    "time",
    { datetime: time, title: new Date(time).toLocaleString() },
    formatRelativeTime(time),
  );
}

function formatRelativeTime(time) {
  const seconds = (new Date(time) - Date.now()) / 1000;
  const [unit, length] =
    Object.entries(SECONDS_BY_UNIT).find(([, unitSeconds]) => Math.abs(seconds) >= unitSeconds) ??
    [];
  if (unit) return relativeFormat.format(Math.round(seconds / length), unit);
  return seconds > 5 ? "within a minute" : "just now";
}

setInterval(() => {
  for (const time of document.querySelectorAll("time"))
    time.textContent = formatRelativeTime(time.dateTime);
}, REFRESH_MS);
