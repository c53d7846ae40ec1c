// A variant's boosts, pins and exclusion periods: a form that adds one, and a row for each.

import { createIdInput } from "../components/autocomplete.js";
import { createRemoveButton } from "../components/chip.js";
import { createRadioGroup, createSelect } from "../components/choices.js";
import { renderItemById } from "../components/item.js";
import { resolveItemIds } from "../components/item-picker.js";
import { h, setChildren } from "../dom.js";
import { hasLocations } from "../filters/attributes.js";
import { createFilterBuilder } from "../filters/builder.js";
import { CENTER_LABELS, formatCenter, renderClauses } from "../filters/chips.js";
import { buildFilter, parseFilter } from "../filters/clauses.js";
import { createConditionForm, parseCoordinates, setShown } from "../filters/condition-form.js";
import { FIELD_LABELS } from "../forms/field-labels.js";
import { createAddForm, createNumberInput, createTextInput } from "../forms/inputs.js";
import { replaceKeepingFocus } from "../region.js";

const DEFAULTS = { by: 2, exponent: 0.5, missing: 1, half_km: 10, period: "30d" };
const NUMBER_FIELDS = {
  by: { label: FIELD_LABELS["boost.by"], min: 0.001, max: 1000, step: "any" },
  exponent: { label: FIELD_LABELS.exponent, min: -10, max: 10, step: "any" },
  missing: { label: FIELD_LABELS.missing, step: "any" },
  half_km: { label: FIELD_LABELS.half_km, min: 0.001, max: 100_000, step: "any" },
  position: { label: FIELD_LABELS.position, min: 1 },
};

/** What a boost applies to. */
export function describeBoost({ filter, attribute, $near: circle }) {
  if (filter) return h("div.chips", renderClauses(parseFilter(filter)));
  const limit = circle?.km === undefined ? "" : `, up to ${circle.km} km`;
  return h("span.name", circle ? `Near ${formatCenter(circle)}${limit}` : `By ${attribute}`);
}

export function createBoostEditor(attributes, initialValue, onChange) {
  const renderBoost = (boost, onEdit) => {
    const description = h("div", describeBoost(boost));
    const onFilter = (filter) => {
      onEdit({ filter });
      setChildren(description, describeBoost({ filter }));
    };
    const details = h("details", { "data-field": "filter" }, h("summary", "Edit conditions"));
    const open = () =>
      details.append(createFilterBuilder(attributes, boost.filter, onFilter).element);
    details.addEventListener("toggle", open, { once: true });
    return [description, renderNumbers(boost, onEdit), boost.filter && details];
  };
  const rows = createRuleRows("boost", initialValue, onChange, renderBoost);
  const numeric = attributes.filter(({ min }) => min !== null);
  const forms = {
    "By condition": createConditionForm(attributes, "Add boost", (clause) =>
      rows.add(() => ({ filter: buildFilter([clause]), by: DEFAULTS.by })),
    ),
    ...(numeric.length && { "By a number": createNumberBoostForm(numeric, rows.add) }),
    ...(hasLocations(attributes) && { "By distance": createDistanceBoostForm(rows.add) }),
  };
  const kinds = Object.keys(forms);
  const form = h("div", forms[kinds[0]]);
  const choice = createRadioGroup("Kind of boost", kinds, "0", (index) =>
    setChildren(form, forms[kinds[index]]),
  );
  return h("div.filter", { "data-field": "boost" }, kinds.length > 1 && choice, form, rows);
}

function createNumberBoostForm(attributes, add) {
  const names = attributes.map(({ name }) => [name, name]);
  const attribute = createSelect({ "aria-label": "Numeric attribute" }, names);
  const { exponent, missing } = DEFAULTS;
  return createAddForm("Add boost", [attribute], () =>
    add(() => ({ attribute: attribute.value, exponent, missing })),
  );
}

function createDistanceBoostForm(add) {
  const point = h("input", { "aria-label": "Point", placeholder: "52.52, 13.40", required: true });
  const onchange = () => setShown(point, !source.value);
  const sources = Object.entries({ ...CENTER_LABELS, "": "a point" });
  const source = createSelect({ "aria-label": "Distance from", onchange }, sources);
  onchange();
  return createAddForm("Add boost", [source, point], () => {
    const center = source.value || parseCoordinates(point.value.trim());
    add(() => ({ $near: { center }, half_km: DEFAULTS.half_km }));
    point.value = "";
  });
}

export function createPinEditor(initialValue, onChange) {
  const rows = createRuleRows("pin", initialValue, onChange, (pin, onEdit) => [
    renderItemById(pin.item_id),
    renderNumbers(pin, onEdit),
  ]);
  const [item, suggestions] = createIdInput("items", {
    "aria-label": "Item to pin",
    placeholder: "A title or an id",
    required: true,
  });
  const form = createAddForm("Add pin", [item, suggestions], async () => {
    for (const id of await resolveItemIds(item.value.trim())) {
      rows.add((others) => {
        if (others.some((pin) => pin.item_id === id)) throw new Error("it is pinned already.");
        return { item_id: id, position: Math.max(0, ...others.map((pin) => pin.position)) + 1 };
      });
    }
    item.value = "";
  });
  return h("div.filter", { "data-field": "pin" }, form, rows);
}

/** Edits `exclude_events`: a period for each event type or role. */
export function createExclusionEditor(initialValue, onChange) {
  const rules = Object.entries(initialValue).map(([name, period]) => ({ name, period }));
  const onRules = (rules) =>
    onChange(Object.fromEntries(rules.map(({ name, period }) => [name, period])));
  const rows = createRuleRows("exclusion", rules, onRules, ({ name, period }, onEdit) => {
    const input = createTextInput({ value: period }, (period) => onEdit({ period }));
    return [h("span.name", name), h("label", "Period", input)];
  });
  const label = "Event type or role";
  const type = h("input", { "aria-label": label, placeholder: label, required: true });
  const form = createAddForm("Add period", [type], () => {
    const name = type.value.trim();
    rows.add((others) => {
      if (others.some((rule) => rule.name === name)) throw new Error("it has a period already.");
      return { name, period: DEFAULTS.period };
    });
    type.value = "";
  });
  return h("div.filter", { "data-field": "exclude_events" }, form, rows);
}

function renderNumbers(rule, onEdit) {
  return Object.entries(NUMBER_FIELDS)
    .filter(([key]) => key in rule)
    .map(([key, { label, ...limits }]) => {
      const attributes = { "data-field": key, value: rule[key], required: true, ...limits };
      const input = createNumberInput(attributes, (value) => onEdit({ [key]: value }));
      return h("label", label, input);
    });
}

/**
 * `renderRule(rule, onEdit)` gives a row's content. The element's `add(createRule)` appends the
 * rule that `createRule(rules)` gives.
 */
function createRuleRows(noun, rules, onChange, renderRule) {
  const element = h("ul.rules");
  const change = (changed) => {
    rules = changed;
    onChange(rules);
  };
  const renderRow = (rule, index) => {
    const onEdit = (changes) => change(rules.with(index, { ...rules[index], ...changes }));
    const remove = createRemoveButton(`${noun} ${index + 1}`, () =>
      rebuild(rules.toSpliced(index, 1)),
    );
    return h("li", { "data-field": `[${index}]` }, renderRule(rule, onEdit), remove);
  };
  const rebuild = (changed) => {
    change(changed);
    replaceKeepingFocus(element, rules.map(renderRow));
  };
  element.append(...rules.map(renderRow));
  return Object.assign(element, { add: (createRule) => rebuild([...rules, createRule(rules)]) });
}
