// A text field whose suggestions are fetched from the service.

import { get } from "../api.js";
import { h, setChildren } from "../dom.js";
import { debounceInput } from "./search.js";

const MAX_SUGGESTIONS = 20;

let listCount = 0;

/** Returns the input and its list. `suggest(text)` resolves with pairs of a value and its label. */
export function createAutocomplete(attributes, suggest) {
  const list = h("datalist", { id: `suggestions-${++listCount}` });
  const input = h("input", { ...attributes, list: list.id, autocomplete: "off", maxlength: 256 });
  const showSuggestions = async (text) => {
    const pairs = await suggest(text).catch(() => []); // the field works without them
    if (text !== input.value.trim()) return;
    setChildren(
      list,
      pairs.map(([value, label]) => h("option", { value }, label)),
    );
  };
  input.addEventListener("focus", () => showSuggestions(input.value.trim()));
  input.addEventListener("input", debounceInput(showSuggestions));
  return [input, list];
}

/** A field for the id of one of the "users" or "items", which can be found by its title too. */
export function createIdInput(collection, attributes) {
  return createAutocomplete(attributes, async (search) => {
    const { items } = await get(collection, {
      search: search.slice(0, 256),
      limit: MAX_SUGGESTIONS,
    });
    return items.map(({ id, title }) => [id, title]);
  });
}
