// The controls that every kind of list takes.

import { h } from "../dom.js";
import { createFilterBuilder } from "../filters/builder.js";
import { CREATED_AT } from "../filters/condition-form.js";
import { FIELD_LABELS } from "../forms/field-labels.js";
import { isEqual } from "../forms/form.js";
import { createCheckbox, createNumberInput } from "../forms/inputs.js";
import { createSelect } from "./choices.js";

const DEFAULT_CAP = 2;
const NEW_ARRIVALS = { name: CREATED_AT, test: "gte", operand: "now-30d" };

/**
 * `settings` are fields of a list request. `change` gets those that change; null is the default.
 */
export function createListControls(attributes, settings, change) {
  const isNewArrivals = (clause) => isEqual(clause, NEW_ARRIVALS);
  const builder = createFilterBuilder(attributes, settings.filter, (filter, clauses) => {
    newArrivals.control.checked = clauses.some(isNewArrivals);
    change({ filter });
  });
  builder.element.dataset.field = "filter";
  const { getClauses, setClauses } = builder;
  const newArrivals = createCheckbox(
    "New arrivals",
    getClauses().some(isNewArrivals),
    (checked) => {
      const others = getClauses().filter((clause) => !isNewArrivals(clause));
      setClauses(checked ? [...others, NEW_ARRIVALS] : others);
    },
  );
  const options = h(
    "div.options",
    createDiversitySlider(settings.diversity ?? 0, change),
    createCapControls(attributes, [settings.max_per ?? []].flat(), change),
    newArrivals,
    createCheckbox(FIELD_LABELS.include_rated, settings.include_rated === true, (checked) =>
      change({ include_rated: checked || null }),
    ),
  );
  return h("div.list-controls", builder.element, options);
}

function createDiversitySlider(value, change) {
  const onchange = ({ target }) => change({ diversity: target.valueAsNumber || null });
  const slider = h("input", { type: "range", min: 0, max: 1, step: 0.01, value, onchange });
  return h("label", "Diversity", slider);
}

/** A control for each cap, such as "genre:2", and at least one. */
function createCapControls(attributes, texts, change) {
  const createCapControl = (text, index) => {
    const [, name = "", limit = DEFAULT_CAP] = text.match(/^(.+):([^:]*)$/s) ?? [];
    const onchange = () => {
      texts[index] = attribute.value && `${attribute.value}:${count.value}`;
      change({ max_per: texts.filter(Boolean) });
    };
    const limits = { min: 1, required: true };
    const count = createNumberInput({ "data-field": "max_per", value: limit, ...limits }, onchange);
    const names = new Set(["", ...attributes.map(({ name }) => name), name]);
    const choices = [...names].map((entry) => [entry, entry || "no limit"]);
    const attribute = createSelect({ onchange }, choices, name);
    return h("div", h("label", "At most", count), h("label", "per", attribute));
  };
  return (texts.length ? texts : [""]).map(createCapControl);
}
