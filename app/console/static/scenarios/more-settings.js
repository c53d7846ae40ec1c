// @ts-check
// A variant's less common settings. They are collapsed unless one of them is set.

import { createSelect } from "../components/choices.js";
import { createItemPicker } from "../components/item-picker.js";
import { renderField } from "../components/layout.js";
import { SIMILARITY_MEASURES } from "../components/similarity-measures.js";
import { h, setChildren } from "../dom.js";
import { FIELD_LABELS } from "../forms/field-labels.js";
import { createCheckbox, createNumberInput, createTextInput } from "../forms/inputs.js";
import { applyChanges } from "../url-state.js";
import { createExclusionEditor } from "./rules.js";

/** @typedef {Record<string, any>} Settings */

const NUMBER_FIELDS = /** @type {const} */ ([
  ["offset", { min: 0, placeholder: "As asked" }],
  ["max_ratings", { min: 0, placeholder: "No limit" }],
  ["days", { min: 0, step: "any", placeholder: "Automatic" }],
]);
const FLAG_FIELDS = /** @type {const} */ (["explain", "include_attributes", "record_impressions"]);
const FIELD_NAMES = [
  ...NUMBER_FIELDS.map(([name]) => name),
  ...FLAG_FIELDS,
  ...["by", "candidates", "exclude", "exclude_events", "source", "types"],
];

/**
 * @param {string} heading
 * @param {string} hint
 * @param {unknown} content
 */
export function createSection(heading, hint, content) {
  const header = h("div", h("h3", heading), h("p.summary", hint));
  return h("section.setting", { "aria-label": heading }, header, content);
}

/**
 * @param {() => Settings} getSettings
 * @param {(settings: Settings) => void} onChange
 */
export function createMoreSettings(getSettings, onChange) {
  const settings = getSettings();
  /** @type {(name: string) => (value: unknown) => void} */
  const createSetter = (name) => (value) =>
    onChange(applyChanges(getSettings(), { [name]: value }));

  const numbers = NUMBER_FIELDS.map(([name, limits]) => {
    const attributes = { "data-field": name, value: settings[name], ...limits };
    return renderField(FIELD_LABELS[name], createNumberInput(attributes, createSetter(name)));
  });
  const measure = createSelect(
    { "data-field": "by", onchange: () => createSetter("by")(measure.value) },
    [
      ["", "As asked"],
      ...Object.entries(SIMILARITY_MEASURES).map(([name, [label]]) => [name, label]),
    ],
    settings.by,
  );
  const flags = FLAG_FIELDS.map((name) =>
    createCheckbox(FIELD_LABELS[name], settings[name] === true, (checked) =>
      createSetter(name)(checked || null),
    ),
  );
  const source = createCheckbox(
    `${FIELD_LABELS.source}: start from the user's latest item`,
    Boolean(settings.source),
    (checked) => createSetter("source")(checked ? "recent" : null),
  );
  const types = createTextInput(
    { "data-field": "types", value: settings.types?.join(", "), placeholder: "e.g. view, cart" },
    (text) => createSetter("types")(text.split(",").flatMap((type) => type.trim() || [])),
  );
  const excluded = createItemPicker(
    "Item to exclude",
    settings.exclude ?? [],
    createSetter("exclude"),
  );
  excluded.dataset.field = "exclude";

  return h(
    "details.more",
    { open: FIELD_NAMES.some((name) => name in settings) },
    h("summary", "More settings"),
    h(
      "div.stack",
      h(
        "div.fields.narrow",
        numbers,
        renderField(FIELD_LABELS.by, measure),
        renderField(FIELD_LABELS.types, types),
      ),
      source,
      h("div.options", flags),
      createSection(
        FIELD_LABELS.candidates,
        "With no item chosen, the list is empty.",
        createCandidates(getSettings, onChange),
      ),
      createSection(FIELD_LABELS.exclude, "They never appear.", excluded),
      createSection(
        "Exclusion periods",
        "How long an event keeps its item out of the user's list: 1h, 30d, never or forever.",
        createExclusionEditor(settings.exclude_events ?? {}, createSetter("exclude_events")),
      ),
    ),
  );
}

/**
 * An empty list differs from none here: it allows no item, where none allows the whole catalogue.
 * @param {() => Settings} getSettings
 * @param {(settings: Settings) => void} onChange
 */
function createCandidates(getSettings, onChange) {
  /** @param {string[]} candidates */
  const setCandidates = (candidates) => onChange({ ...getSettings(), candidates });
  const picker = h("div.stack", { "data-field": "candidates" });
  const renderPicker = () => {
    const { candidates } = getSettings();
    setChildren(picker, candidates && createItemPicker("Item to allow", candidates, setCandidates));
  };
  const isLimited = Boolean(getSettings().candidates);
  const checkbox = createCheckbox("Limit the list to chosen items", isLimited, (checked) => {
    if (checked) setCandidates([]);
    else onChange(applyChanges(getSettings(), { candidates: null }));
    renderPicker();
  });
  renderPicker();
  return [checkbox, picker];
}
