// @ts-check
// A set of items: chips, and a field that adds one by its title or id, or several by their ids.

import { get } from "../api.js";
import { h } from "../dom.js";
import { formatNumber } from "../format.js";
import { createAddForm } from "../forms/inputs.js";
import { replaceKeepingFocus } from "../region.js";
import { createIdInput } from "./autocomplete.js";
import { createChip } from "./chip.js";
import { renderItemById } from "./item.js";

const PAGE_SIZE = 12; // each chip requests its item's title

/**
 * @param {string} label
 * @param {string[]} ids
 * @param {(ids: string[]) => void} onChange
 * @returns {HTMLElement}
 */
export function createItemPicker(label, ids, onChange) {
  let shownCount = PAGE_SIZE;
  const chips = h("div.chips");
  const placeholder = "A title, or ids with commas";
  const [input, suggestions] = createIdInput("items", {
    "aria-label": label,
    placeholder,
    required: true,
  });
  input.removeAttribute("maxlength");

  /** @param {string[]} changed */
  function setIds(changed) {
    ids = changed;
    renderChips();
    onChange(ids);
  }

  function renderChips() {
    /** @param {string} id */
    const renderChip = (id) =>
      createChip(renderItemById(id), id, () => setIds(ids.filter((other) => other !== id)));
    const onclick = () => {
      shownCount += PAGE_SIZE;
      renderChips();
    };
    const hiddenCount = ids.length - shownCount;
    replaceKeepingFocus(chips, [
      ids.slice(0, shownCount).map(renderChip),
      hiddenCount > 0 && h("button.button.small", { onclick }, `${formatNumber(hiddenCount)} more`),
    ]);
  }

  const form = createAddForm("Add", [input, suggestions], async () => {
    const added = await resolveItemIds(input.value.trim());
    input.value = "";
    setIds([...new Set([...ids, ...added])]);
  });
  renderChips();
  return h("div.picker", form, chips);
}

/**
 * Returns the item that matches `text` best, or the ids in it if it is a comma-separated list.
 * @param {string} text
 * @returns {Promise<string[]>}
 */
export async function resolveItemIds(text) {
  const [best] = (await get("items", { search: text.slice(0, 256), limit: 1 })).items;
  const parts = text.split(",").flatMap((part) => part.trim() || []);
  if (parts.length > 1 && ![best?.id, best?.title].includes(text)) return parts;
  if (!best) throw new Error(`no items match “${text}”.`);
  return [best.id];
}
