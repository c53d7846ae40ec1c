// Searching the users or the items.

import { get } from "../api.js";
import { h } from "../dom.js";
import { buildFragment, getParameter, setParameters } from "../url-state.js";
import { createIcon } from "./icons.js";
import { renderEmptyState } from "./notices.js";
import { createPagedRegion } from "./paged-region.js";

const DEBOUNCE_MS = 200;
const LABELS = { users: "Search by id", items: "Search by title or id" };

/** An input handler that gives `onText` the trimmed text, once the typing pauses. */
export function debounceInput(onText) {
  let timer;
  return ({ target }) => {
    clearTimeout(timer);
    timer = setTimeout(() => target.isConnected && onText(target.value.trim()), DEBOUNCE_MS);
  };
}

/**
 * A search box and its pages of "users" or "items". `loadDefaultPage()` gives the page for no
 * search.
 */
export function createSearchResults(collection, render, { limit = 25, loadDefaultPage } = {}) {
  const load = (cursor) => {
    const search = getParameter("search");
    return loadDefaultPage && !search
      ? loadDefaultPage()
      : get(collection, { search, cursor, limit });
  };
  const results = createPagedRegion("pages", load, (rows) =>
    rows.length ? render(rows) : renderNoMatch(collection, getParameter("search")),
  );
  const oninput = debounceInput((search) => {
    setParameters({ search });
    results.restart();
  });
  const label = LABELS[collection];
  const attributes = { type: "search", placeholder: label, "aria-label": label, maxlength: 256 };
  const input = h("input", { ...attributes, value: getParameter("search"), oninput });
  return [h("label.search", createIcon("search"), input), results];
}

function renderNoMatch(collection, search) {
  if (search) return renderEmptyState(`No ${collection} match “${search}”`);
  return renderEmptyState(
    `No ${collection} yet`,
    h("a", { href: buildFragment("overview") }, "Import a file to start"),
  );
}
