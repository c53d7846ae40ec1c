// @ts-check
// Controls that report every edit, valid or not. A form validates when it is saved.

import { createActionHandler } from "../components/actions.js";
import { h } from "../dom.js";

/**
 * @param {object} attributes
 * @param {(value: number | null) => void} onChange Gets null while the input holds no number.
 * @returns {HTMLInputElement}
 */
export function createNumberInput(attributes, onChange) {
  const oninput = () => onChange(input.value === "" ? null : input.valueAsNumber);
  const input = h("input", { type: "number", oninput, ...attributes });
  return input;
}

/**
 * @param {object} attributes
 * @param {(value: string) => void} onChange Gets the trimmed text.
 * @returns {HTMLInputElement}
 */
export function createTextInput(attributes, onChange) {
  const input = h("input", { oninput: () => onChange(input.value.trim()), ...attributes });
  return input;
}

/**
 * @param {string} label
 * @param {boolean} checked
 * @param {(checked: boolean) => void} onChange
 * @returns {HTMLLabelElement}
 */
export function createCheckbox(label, checked, onChange) {
  const input = h("input", { type: "checkbox", checked, onchange: () => onChange(input.checked) });
  return h("label.checkbox", input, label);
}

/**
 * A row of controls with a button that adds an entry. An error of `onAdd` is shown below them.
 * @param {string} buttonLabel
 * @param {unknown[]} controls
 * @param {() => unknown} onAdd
 * @returns {HTMLFormElement}
 */
export function createAddForm(buttonLabel, controls, onAdd) {
  const errorMessage = h("p.form-error", { role: "status" });
  const onsubmit = createActionHandler(null, onAdd, errorMessage);
  const oninput = () => errorMessage.replaceChildren();
  return h(
    "form.inline",
    { onsubmit, oninput },
    controls,
    h("button.button", buttonLabel),
    errorMessage,
  );
}
