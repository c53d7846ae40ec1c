// @ts-check
// The form for the rating scale.

import { get, getVersion, putVersion } from "../api.js";
import { renderField } from "../components/layout.js";
import { h } from "../dom.js";
import { formatCount } from "../format.js";
import { FIELD_LABELS } from "../forms/field-labels.js";
import { Form } from "../forms/form.js";
import { createNumberInput } from "../forms/inputs.js";
import { buildFragment } from "../url-state.js";

/** @import { Version } from "../forms/form.js" */
/** @typedef {{min: number | null, max: number | null}} Scale */

export function loadScale() {
  return getVersion("admin/scale");
}

/** @param {Version<Scale>} saved */
export function createScaleForm(saved) {
  /** @param {keyof Scale} key */
  const renderBound = (key) => {
    const attributes = { "data-field": key, value: form.value[key], step: "any", required: true };
    const input = createNumberInput(attributes, (value) =>
      form.update({ ...form.value, [key]: value }),
    );
    return renderField(FIELD_LABELS[key], input);
  };
  /** @type {Form<Scale>} */
  const form = new Form({
    title: "the rating scale",
    fragment: buildFragment("settings"),
    saveLabel: "Save scale",
    saved,
    load: loadScale,
    save: saveScale,
    render: () => h("div.fields.narrow", renderBound("min"), renderBound("max")),
  });
  form.render();
  return form.element;
}

/**
 * @param {Scale} scale
 * @param {object} headers
 */
async function saveScale(scale, headers) {
  const { ratings: count } = await get("admin/stats");
  const question =
    `Read the ${formatCount(count, "stored rating")} on a scale of ${scale.min} to ${scale.max}? ` +
    "They keep their numbers.";
  if (count && !confirm(question)) return null;
  return putVersion(`admin/scale?confirm=${count > 0}`, scale, headers);
}
