// The settings of one variant.

import { createSelect } from "../components/choices.js";
import { renderField } from "../components/layout.js";
import { createListControls } from "../components/list-controls.js";
import { h } from "../dom.js";
import { FIELD_LABELS } from "../forms/field-labels.js";
import { createNumberInput, createTextInput } from "../forms/inputs.js";
import { applyChanges } from "../url-state.js";
import { computeFractions, rebalanceShares } from "./draft.js";
import { createMoreSettings, createSection } from "./more-settings.js";
import { createBoostEditor, createPinEditor } from "./rules.js";

export const LISTS = {
  recommendations: "Personal picks",
  again: "Buy it again",
  popular: "Best-sellers",
  trending: "Trending",
  similar: "Similar items",
  together: "Bought together",
  recent: "Recently viewed",
};
export const NAME_LIMITS = { required: true, maxlength: 64 };

/** Edits `variants[index]`. `onChange` gets all variants, since a share changes the others. */
export function createVariantForm(variants, index, attributes, onChange, onRemove) {
  const initialVariants = variants;
  const { name, share, settings } = variants[index];
  const setVariants = (changed) => {
    variants = changed;
    onChange(variants);
  };
  const setVariant = (changes) =>
    setVariants(variants.with(index, { ...variants[index], ...changes }));
  const setSettings = (changes) =>
    setVariant({ settings: applyChanges(variants[index].settings, changes) });

  const nameInput = createTextInput({ "data-field": "name", value: name, ...NAME_LIMITS }, (name) =>
    setVariant({ name }),
  );
  const percentage = share === null ? "" : +(100 * computeFractions(variants)[index]).toFixed(2);
  const shareLimits = { min: 0, max: 100, step: "any", required: true };
  const shareInput = createNumberInput(
    { "data-field": "share", value: percentage, disabled: variants.length < 2, ...shareLimits },
    (percentage) => {
      if (!shareInput.validity.valid) return setVariant({ share: null });
      const shares = rebalanceShares(initialVariants, index, percentage);
      setVariants(variants.map((variant, position) => ({ ...variant, share: shares[position] })));
    },
  );
  const kind = createSelect(
    { "data-field": "list", onchange: () => setSettings({ list: kind.value }) },
    Object.entries({ "": "As asked", ...LISTS }),
    settings.list,
  );
  const length = createNumberInput(
    { "data-field": "n", value: settings.n, min: 1, placeholder: "As asked" },
    (n) => setSettings({ n }),
  );
  return [
    h(
      "div.fields.narrow",
      [nameInput, shareInput, kind, length].map((input) =>
        renderField(FIELD_LABELS[input.dataset.field], input),
      ),
    ),
    createSection(
      "Limits",
      "Which items may appear.",
      createListControls(attributes, settings, setSettings),
    ),
    createSection(
      "Boosts",
      "×2 doubles an item's score, and ×0.5 halves it.",
      createBoostEditor(attributes, settings.boost ?? [], (boost) => setSettings({ boost })),
    ),
    createSection(
      "Pins",
      "An item at a fixed position, unless it is hidden, seen or ruled out.",
      createPinEditor(settings.pin ?? [], (pin) => setSettings({ pin })),
    ),
    createMoreSettings(
      () => variants[index].settings,
      (settings) => setVariant({ settings }),
    ),
    variants.length > 1 &&
      h("div", h("button.button.small", { onclick: onRemove }, "Remove this variant")),
  ];
}
