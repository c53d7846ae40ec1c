// A list with its controls, and a choice among kinds of list. All of it is kept in the URL.

import { h, setChildren } from "../dom.js";
import { loadAttributes } from "../filters/attributes.js";
import { createRegion } from "../region.js";
import { applyChanges, getChoiceParameter, getParameter, setParameters } from "../url-state.js";
import { createTabs } from "./choices.js";
import { renderCard } from "./layout.js";
import { createListControls } from "./list-controls.js";
import { createRankedList } from "./ranked-list.js";

/**
 * Each of `kinds` is {label, summary, buildRequest}, where `buildRequest` is that of
 * `createRankedList`. The card gains `restart()`, for when the result of `buildRequest` has
 * changed.
 */
export function createListCard(title, kinds, { lead, showMoves } = {}) {
  const buildRequest = () => {
    const request = kinds[getChoiceParameter("kind", kinds)].buildRequest();
    return { ...request, body: { ...getParameter("list", {}), ...request.body } };
  };
  const onChange = (changes) => {
    setParameters({ list: applyChanges(getParameter("list", {}), changes) });
    list.restart();
  };
  const controls = createRegion(loadAttributes, (attributes) =>
    createListControls(attributes, getParameter("list", {}), onChange),
  );
  const summary = h("span");
  const labels = Object.fromEntries(
    Object.entries(kinds).map(([kind, { label }]) => [kind, label]),
  );
  const action = createTabs("kind", "Kind of list", labels, (kind) =>
    setChildren(summary, kinds[kind].summary),
  );
  const list = createRankedList(buildRequest, { showMoves });
  action.addEventListener("change", list.restart);
  const element = renderCard({ title, summary, action }, lead, controls, list);
  return Object.assign(element, { restart: list.restart });
}
