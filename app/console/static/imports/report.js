// An import's preview, report or error.

import { renderDefinitions, renderTable } from "../components/layout.js";
import { renderNotice } from "../components/notices.js";
import { h } from "../dom.js";
import { capitalizeText, formatCount, formatNumber, formatValues } from "../format.js";
import { formatCause, isRequestCause } from "../forms/field-labels.js";
import { applyChanges, buildFragment } from "../url-state.js";
import { formatOption } from "./options.js";

const KIND_LABELS = { events: "Events", ratings: "Ratings", items: "Items", users: "Users" };
const SCALE_CONFLICT = "urn:cimf:problem:scale-conflict";
const OUTCOME_LABELS = { created: "new", updated: "changed" };

export function renderImportPreview(name, report) {
  const renderFile = (entry) =>
    h(
      "div.stack",
      h("h3", describeFile(entry)),
      h("div.reading", renderColumns(entry), renderSample(entry)),
    );
  const effects = renderNotice("neutral", [
    h("strong", `What ${name} would change`),
    renderEffects(report),
  ]);
  const ariaAttributes = { "aria-label": `Preview of ${name}` };
  return h(
    "section.stack",
    ariaAttributes,
    report.files.map(renderFile),
    effects,
    renderInvalidRows(report, "Would skip"),
  );
}

export function renderImportReport(name, report) {
  const renderFile = (entry) =>
    h("details", h("summary", describeFile(entry)), renderColumns(entry));
  const content = [
    h("strong", `Imported ${name}`),
    renderEffects(report),
    report.files.map(renderFile),
  ];
  return h("div.stack", renderNotice("good", content), renderInvalidRows(report, "Skipped"));
}

export function renderImportError(name, error, retry) {
  const { message, errors = [], type } = error;
  const formatField = (field) => formatOption(field.replace(/^query\.|\[.*/g, ""));
  const isOptionError =
    errors.length > 0 && errors.every(({ field }) => field.startsWith("query."));
  const summary = isOptionError
    ? errors.map((cause) => formatCause(cause, formatField)).join(" ")
    : capitalizeText(message);
  const invalidRows = errors
    .filter((cause) => !isRequestCause(cause))
    .map(({ field, message }) => `${field}: ${message}`)
    .filter((text) => !message.includes(text));
  const text = [h("p", h("strong", `Could not import ${name}`)), summary, renderLines(invalidRows)];
  const buttons = h(
    "div.inline",
    type === SCALE_CONFLICT && h("a.button", { href: buildFragment("settings") }, "Open Settings"),
    h("button.button", { onclick: retry }, "Try again"),
  );
  return renderNotice("bad", text, buttons);
}

function renderEffects(report) {
  const { files, scale, event_types: types, notes } = report;
  const written = Object.entries(KIND_LABELS).map(([kind, label]) => [
    label,
    formatCounts(report[kind], OUTCOME_LABELS),
  ]);
  const hasRatings = files.some(({ kind }) => kind === "ratings");
  const pairs = [
    ...written,
    ["Event types", formatCounts(Object.fromEntries(Object.entries(types).sort()), {})],
    ["Rating scale", hasRatings && `${formatNumber(scale.min)} to ${formatNumber(scale.max)}`],
  ];
  return [
    renderDefinitions(pairs.filter(([, text]) => text)),
    notes.map((note) => h("p", capitalizeText(note))),
  ];
}

function formatCounts(counts, labels) {
  const nonzeroCounts = Object.entries(counts).filter(([, count]) => count);
  const getLabel = (name) => (Object.hasOwn(labels, name) ? labels[name] : name);
  return nonzeroCounts
    .map(([name, count]) => `${formatNumber(count)} ${getLabel(name)}`)
    .join(", ");
}

function describeFile({ name, kind, format, rows, count }) {
  const more = count > 1 ? ` and ${formatNumber(count - 1)} like it` : "";
  return `${name}${more}: ${formatCount(rows, "row")} of ${kind}, ${format}`;
}

function renderColumns({ columns }) {
  return renderDefinitions(Object.entries(columns));
}

/** A few rows as they would be stored, with a column for each field and each attribute. */
function renderSample({ sample: records }) {
  const rows = records.map(({ attributes, interests, ...fields }) => {
    const prefixNames = (values, prefix) =>
      Object.entries(values ?? {}).map(([name, value]) => [prefix + name, value]);
    return new Map([
      ...prefixNames(applyChanges({}, fields), ""),
      ...prefixNames(attributes, "attribute "),
      ...prefixNames(interests, "likes "),
    ]);
  });
  const createColumn = (title) => ({
    title,
    cell: (row) => h("span.cell", formatValues(row.get(title) ?? "–")),
  });
  const titles = new Set(rows.flatMap((row) => [...row.keys()]));
  return rows.length > 0 && renderTable([...titles].map(createColumn), rows);
}

function renderInvalidRows({ skipped: { count, first } }, verb) {
  const texts = first.map(({ file, line, reason }) => `${file} line ${line}: ${reason}`);
  return (
    count > 0 &&
    renderNotice("warning", [
      h("strong", `${verb} ${formatCount(count, "bad row")}`),
      renderLines(texts),
    ])
  );
}

function renderLines(texts) {
  return h(
    "ul.lines",
    texts.map((text) => h("li", text)),
  );
}
