// @ts-check
// Unsaved edits. They stay in the tab's session storage, so that they survive navigation, a reload
// and an expired key. Closing the tab or signing out asks first.

import { session } from "../api.js";
import { formatList } from "../format.js";
import { buildFragment, isEmpty, parseFragment, setParameters } from "../url-state.js";

const STORAGE_KEY = "cimf-drafts";

/**
 * @typedef {object} Draft
 * @property {any} value
 * @property {string} title Identifies the draft, and names it in a prompt.
 * @property {string} fragment The page that edits it.
 * @property {string | null} [etag] Of the stored version that the edit is based on.
 */

/** Dispatches "change" when a draft is added or removed. */
export const draftEvents = new EventTarget();

/** @type {Map<string, Draft>} */
const drafts = new Map(JSON.parse(sessionStorage.getItem(STORAGE_KEY) ?? "[]"));

/** @param {string} title */
export function getDraft(title) {
  return drafts.get(title);
}

export function listDrafts() {
  return [...drafts.values()];
}

/**
 * @param {string} title
 * @param {Draft | null} draft Null discards it.
 */
export function setDraft(title, draft) {
  const previousCount = drafts.size;
  if (draft) drafts.set(title, draft);
  else drafts.delete(title);
  if (drafts.size) sessionStorage.setItem(STORAGE_KEY, JSON.stringify([...drafts]));
  else sessionStorage.removeItem(STORAGE_KEY);
  if (drafts.size !== previousCount) draftEvents.dispatchEvent(new Event("change"));
}

/**
 * For state that the page's URL holds, such as a guest: keeps it as a draft too.
 * @param {string} title
 * @param {object} parameters
 */
export function setDraftParameters(title, parameters) {
  setParameters(parameters);
  const draft = { value: parameters, title, fragment: buildFragment(parseFragment().section) };
  setDraft(title, Object.values(parameters).every(isEmpty) ? null : draft);
}

/**
 * Puts that draft back into a URL that has none of `parameterNames`, as a menu link's does.
 * @param {string} title
 * @param {string[]} parameterNames
 */
export function restoreFragment(title, parameterNames) {
  const { parameters } = parseFragment();
  if (!parameterNames.some((name) => parameters.has(name))) setParameters(drafts.get(title)?.value);
}

export function discardAllDrafts() {
  for (const title of drafts.keys()) setDraft(title, null);
}

addEventListener("beforeunload", (event) => drafts.size && event.preventDefault());
session.addEventListener("beforesignout", (event) => {
  const titles = formatList(listDrafts().map(({ title }) => title));
  if (titles && !confirm(`Sign out, and discard the unsaved changes to ${titles}?`)) {
    event.preventDefault();
    event.stopImmediatePropagation();
  }
});
