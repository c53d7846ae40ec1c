// @ts-check
// The row of controls that makes one clause of a filter.

import { createAutocomplete } from "../components/autocomplete.js";
import { createSelect } from "../components/choices.js";
import { h } from "../dom.js";
import { createAddForm } from "../forms/inputs.js";
import { findValue, hasLocations, searchValues } from "./attributes.js";
import { CENTER_LABELS, formatTest, REFERENCE_LABELS } from "./chips.js";
import { LIST_TESTS } from "./clauses.js";

/** @import { Attribute } from "./attributes.js" */
/** @import { Clause } from "./clauses.js" */

const BOUND_TESTS = ["gte", "lte", "gt", "lt"];
const PRESENCE_TESTS = ["exists", "absent"];
export const CREATED_AT = "created_at"; // every item has it, so `GET /attributes` omits it

/**
 * @param {Attribute[]} attributes
 * @param {string} buttonLabel
 * @param {(clause: Clause) => void} onAdd
 */
export function createConditionForm(attributes, buttonLabel, onAdd) {
  const names = new Set([...attributes.map(({ name }) => name), CREATED_AT]);
  const choices = [...names].map((name) => [name, name]);
  if (hasLocations(attributes)) choices.push(["$near", "location"]);
  const attribute = createSelect({ "aria-label": "Attribute", onchange: updateTests }, choices);
  const test = createSelect({ "aria-label": "Test", onchange: updateInputs });
  const source = createSelect({ "aria-label": "Compare with", onchange: updateInputs });
  const [value, suggestions] = createAutocomplete(
    { "aria-label": "Value", step: "any" },
    suggestValues,
  );
  const radius = h("input", { type: "number", step: "any", min: 0, required: true });
  const factor = h("input", { type: "number", step: "any" });
  Object.assign(radius, { ariaLabel: "Distance in km", placeholder: "km" });
  Object.assign(factor, { ariaLabel: "Multiplied by", placeholder: "× 1" });

  const getSummary = () => attributes.find(({ name }) => name === attribute.value);
  const isLocation = () => attribute.value === "$near";
  const isDate = () => attribute.value === CREATED_AT || Boolean(getSummary()?.earliest);
  const isKnownValue = () =>
    LIST_TESTS.includes(test.value) && !source.value && getSummary() !== undefined;

  /** @param {string} text */
  async function suggestValues(text) {
    const values = isKnownValue() ? await searchValues(attribute.value, text) : [];
    return values.map((match) => [String(match)]);
  }

  function updateTests() {
    const summary = getSummary();
    const tests = [
      ...(summary ? LIST_TESTS : []),
      ...(isDate() || summary?.min !== null ? BOUND_TESTS : []),
      ...(summary ? PRESENCE_TESTS : []),
    ];
    const labels = tests.map((name) => [name, formatTest(name, isDate())]);
    test.setOptions(isLocation() ? [["", "within"]] : labels);
    const sources = isLocation()
      ? { "": "a point", ...CENTER_LABELS }
      : { "": "a value", ...REFERENCE_LABELS };
    source.setOptions(Object.entries(sources));
    value.value = "";
    updateInputs();
  }

  function updateInputs() {
    const [hasOperand, isReference] = [!PRESENCE_TESTS.includes(test.value), source.value !== ""];
    const isNumeric = BOUND_TESTS.includes(test.value) && !isDate();
    setShown(source, hasOperand);
    setShown(value, hasOperand && !(isLocation() && isReference));
    setShown(radius, isLocation());
    setShown(factor, isReference && isNumeric);
    value.type = isNumeric && !isReference ? "number" : "text";
    value.required = !isReference;
    value.placeholder = isReference ? attribute.value : getExample();
  }

  function getExample() {
    const summary = getSummary();
    if (isLocation()) return "e.g. 52.52, 13.40";
    if (isKnownValue()) return `e.g. ${summary?.common_values[0]?.value ?? "a value"}`;
    return isDate() ? "e.g. 2030-06-01 or now-7d" : `${summary?.min} to ${summary?.max}`;
  }

  /** @returns {Promise<Clause>} */
  async function readClause() {
    const [name, text] = [attribute.value, value.value.trim()];
    if (isLocation()) {
      const center = source.value || parseCoordinates(text);
      return { name, operand: { center, km: radius.valueAsNumber } };
    }
    const clause = { name, test: test.value };
    if (PRESENCE_TESTS.includes(test.value))
      return { name, test: "exists", operand: test.value === "exists" };
    if (source.value) {
      const times = !factor.disabled && factor.value && { times: factor.valueAsNumber };
      return { ...clause, operand: { [source.value]: text || name, ...times } };
    }
    if (isKnownValue()) return { ...clause, operand: [await findValue(name, text)] };
    return { ...clause, operand: value.type === "number" ? value.valueAsNumber : text };
  }

  updateTests();
  const controls = [attribute, test, radius, source, value, suggestions, factor];
  return createAddForm(buttonLabel, controls, async () => {
    const clause = await readClause();
    for (const input of [value, radius, factor]) input.value = "";
    onAdd(clause);
  });
}

/**
 * A hidden control is disabled too, so that it is not validated.
 * @param {HTMLInputElement | HTMLSelectElement} control
 * @param {boolean} isShown
 */
export function setShown(control, isShown) {
  control.hidden = control.disabled = !isShown;
}

/** @param {string} text */
export function parseCoordinates(text) {
  const degrees = text.split(/[\s,]+/).map(Number);
  if (degrees.length === 2 && degrees.every(Number.isFinite)) return degrees;
  throw new Error("a point is a latitude and a longitude, such as 52.52, 13.40.");
}
