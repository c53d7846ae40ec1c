// Formatting of numbers, sizes, dates and text.

export const LOCALE = "en";

const createFormatter = (options) => new Intl.NumberFormat(LOCALE, options).format;

export const formatNumber = createFormatter({ maximumFractionDigits: 3 });
export const formatCompact = createFormatter({ notation: "compact" });
export const formatPercent = createFormatter({ style: "percent", signDisplay: "negative" });
export const formatPrecisePercent = createFormatter({ style: "percent", maximumFractionDigits: 1 });
export const formatSignedPercent = createFormatter({ style: "percent", signDisplay: "exceptZero" });

const conjunction = new Intl.ListFormat(LOCALE);
export const formatList = (texts) => conjunction.format(texts);

export function formatCount(count, noun) {
  return `${formatNumber(count)} ${noun}${count === 1 ? "" : "s"}`;
}

export function formatBytes(size) {
  return size < 1e6
    ? `${Math.ceil(size / 1e3)} kB`
    : `${formatNumber(+(size / 1e6).toFixed(1))} MB`;
}

export function formatDuration(from, to) {
  const seconds = (new Date(to) - new Date(from)) / 1000;
  return seconds < 100
    ? `${seconds.toFixed(1)} s`
    : `${formatNumber(Math.round(seconds / 60))} min`;
}

export function capitalizeText(text) {
  return text.charAt(0).toUpperCase() + text.slice(1);
}

/** An attribute's value, or its list of values. */
export function formatValues(value) {
  return [value].flat().join(", ");
}

export function formatDate(time, options) {
  return new Date(time).toLocaleDateString(LOCALE, { dateStyle: "medium", ...options });
}
