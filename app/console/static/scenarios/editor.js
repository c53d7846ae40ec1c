// A scenario's goal and variants, edited beside a live preview.

import { buildPath, catchNotFound, get, put } from "../api.js";
import { createRadioGroup, createSelect } from "../components/choices.js";
import { createIcon } from "../components/icons.js";
import { renderCard, renderField } from "../components/layout.js";
import { h, setChildren } from "../dom.js";
import { formatCount, formatPercent } from "../format.js";
import { isWithin } from "../forms/field-errors.js";
import { FIELD_LABELS } from "../forms/field-labels.js";
import { Form, isEqual } from "../forms/form.js";
import { createCheckbox } from "../forms/inputs.js";
import { buildFragment, getParameter, setParameters } from "../url-state.js";
import {
  computeFractions,
  copyVariant,
  parseScenario,
  removeVariant,
  serializeScenario,
  validateNames,
} from "./draft.js";
import { createPreviewCard } from "./preview.js";
import { GOALS } from "./results.js";
import { createVariantForm } from "./variant.js";

export const formatScenarioTitle = (name) => `the scenario “${name}”`;

export function loadScenario(name) {
  return get(buildPath`admin/scenarios/${name}`).catch(catchNotFound);
}

/** `saved` is null for a new scenario. `onReplace` follows each change of the stored one. */
export function createScenarioEditor(name, saved, attributes, onReplace) {
  const form = new Form({
    title: formatScenarioTitle(name),
    fragment: buildFragment("scenarios", { name }),
    saveLabel: "Save",
    saved: parseScenario(saved),
    load: async () => parseScenario(await loadScenario(name)),
    save,
    render,
    onChange: showVariantChoices,
    onReplace,
    validate: validateNames,
    revealField,
  });
  const update = (changes) => form.update({ ...form.value, ...changes });
  const getIndex = () =>
    form.value.variants[getParameter("variant", 0)] ? getParameter("variant", 0) : 0;
  const getVariantPath = (index) => `variants.${form.value.variants[index].name}`;
  const [choice, variantFields] = [h("div.inline"), h("div.stack")];
  const control = createSelect({ onchange: () => update({ controlIndex: control.selectedIndex }) });
  const preview = createPreviewCard(
    name,
    () => ({ ...form.value, index: getIndex() }),
    openVariant,
  );

  function openVariant(index, draft = form.value) {
    setParameters({ variant: index || null });
    form.update(draft);
    form.render();
  }

  function revealField(field) {
    const indices = [getIndex(), ...form.value.variants.keys()];
    const index = indices.find((index) => isWithin(field, `body.${getVariantPath(index)}`));
    if (index !== undefined && index !== getIndex()) openVariant(index);
  }

  function render() {
    const index = getIndex();
    const goals = Object.entries(GOALS).map(([goal, { title }]) => [goal, title]);
    const goal = createSelect(
      { onchange: () => update({ goal: goal.value }) },
      goals,
      form.value.goal,
    );
    const onRemove = () => openVariant(0, removeVariant(form.value, index));
    const onChange = (variants) => update({ variants });
    return [
      h(
        "div.fields.narrow",
        renderField(FIELD_LABELS.goal, goal),
        renderField(FIELD_LABELS.control, control),
      ),
      createCheckbox("Public: browser tokens may read it", form.value.public, (isPublic) =>
        update({ public: isPublic }),
      ),
      h("div.setting", choice),
      setChildren(
        variantFields,
        createVariantForm(form.value.variants, index, attributes, onChange, onRemove),
      ),
    ];
  }

  function showVariantChoices() {
    const { variants, controlIndex } = form.value;
    const fractions = computeFractions(variants);
    const labels = variants.map(
      ({ name }, index) => `${name} · ${formatPercent(fractions[index])}`,
    );
    const onclick = () => openVariant(variants.length, copyVariant(form.value, getIndex()));
    const refocus = choice.contains(document.activeElement);
    setChildren(
      choice,
      createRadioGroup("Variant", labels, String(getIndex()), (index) =>
        openVariant(Number(index)),
      ),
      copyVariant(form.value, 0) &&
        h("button.button.small", { onclick }, createIcon("add"), "Add a variant"),
    );
    if (refocus) choice.querySelector(":checked").focus();
    control.setOptions([...variants.map(({ name }) => name).entries()], controlIndex);
    variantFields.dataset.field = getVariantPath(getIndex());
    preview.refresh();
  }

  async function save(draft, headers) {
    const savedVariants = form.saved.value.variants;
    const restarts = !isEqual(draft.variants, savedVariants);
    if (restarts && form.saved.etag && !(await confirmRestart(name))) return null;
    // The service restarts the comparison even if only the order of a filter's keys differs.
    const body = serializeScenario(restarts ? draft : { ...draft, variants: savedVariants });
    return parseScenario(await put(buildPath`admin/scenarios/${name}`, body, headers));
  }

  form.render();
  const summary = "Each user stays in one variant. Changing a variant starts a new comparison.";
  return h(
    "div.with-aside.halves",
    renderCard({ title: "Variants", summary }, form.element),
    preview,
  );
}

async function confirmRestart(name) {
  const count = (await get(buildPath`admin/scenarios/${name}/users`).catch(catchNotFound))?.users;
  return (
    !count ||
    confirm(
      `Saving starts a new comparison, so the results of ${formatCount(count, "user")} restart ` +
        "from zero. The results so far stay readable. Save?",
    )
  );
}
