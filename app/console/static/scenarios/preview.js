// The list that a variant would give. It is not stored, and counts in no result.

import { buildPath, post } from "../api.js";
import { createIdInput } from "../components/autocomplete.js";
import { createSelect } from "../components/choices.js";
import { createItemPicker } from "../components/item-picker.js";
import { renderCard, renderField } from "../components/layout.js";
import { renderNotice } from "../components/notices.js";
import { createRankedList } from "../components/ranked-list.js";
import { debounceInput } from "../components/search.js";
import { h } from "../dom.js";
import { FIELD_LABELS } from "../forms/field-labels.js";
import { createRegion } from "../region.js";
import { applyChanges, getChoiceParameter, getParameter, setParameters } from "../url-state.js";
import { LISTS } from "./variant.js";

const ITEM_LISTS = ["similar", "together"];
const USER_LISTS = ["again", "recent"];

/** The user and the items of a preview, which are kept in the URL as `user` and `items`. */
export function createViewerFields(onChange) {
  const saveChanges = (changes) => {
    setParameters(changes);
    onChange();
  };
  const user = createIdInput("users", {
    placeholder: "A new visitor",
    value: getParameter("user"),
    oninput: debounceInput((user) => saveChanges({ user })),
  });
  const label = FIELD_LABELS.items;
  const items = createItemPicker(label, getParameter("items", []), (items) =>
    saveChanges({ items }),
  );
  return {
    user: renderField(FIELD_LABELS.user_id, user),
    items: h("div.field.wide", h("span", label), items),
  };
}

/**
 * `getDraft()` gives the scenario's draft, and the `index` of the open variant. The card gains
 * `refresh()`, for when that may have changed.
 */
export function createPreviewCard(name, getDraft, openVariant) {
  const onKind = () => {
    setParameters({ asked: kindSelect.value });
    refresh();
  };
  const kindSelect = createSelect(
    { onchange: onKind },
    Object.entries(LISTS),
    getParameter("asked"),
  );
  const { user, items } = createViewerFields(refresh);
  const kind = renderField("The page asks for", kindSelect);

  function buildRequest() {
    const { variants, index } = getDraft();
    const { settings } = variants[index];
    const requestedList = settings.source ? "similar" : getChoiceParameter("asked", LISTS);
    const body = { ...settings, list: settings.list ?? requestedList };
    const [userId, itemIds] = [getParameter("user"), getParameter("items", [])];
    kind.hidden = Boolean(settings.list ?? settings.source);
    items.hidden = !ITEM_LISTS.includes(body.list) || Boolean(settings.source);
    if (!items.hidden && !itemIds.length)
      return { missingInput: "Add the page's item, or a cart." };
    if (USER_LISTS.includes(body.list) && !userId) return { missingInput: "Choose who sees it." };
    const viewer = applyChanges({}, { user_id: userId, items: items.hidden ? null : itemIds });
    return { route: "admin/preview", body, wrap: (variant) => ({ variant, ...viewer }) };
  }

  async function loadAssignment() {
    const [{ variants, index: openIndex }, userId] = [getDraft(), getParameter("user")];
    const shares = variants.map(({ share }) => share);
    if (!userId || shares.length < 2 || shares.includes(null)) return null;
    const body = { shares, user_id: userId };
    const { index } = await post(buildPath`admin/scenarios/${name}/assignment`, body);
    return { userId, index, variant: variants[index].name, isOpen: index === openIndex };
  }

  function renderAssignment({ userId, index, variant, isOpen }) {
    const text = [
      `${userId} gets the variant `,
      h("strong", variant),
      isOpen ? "." : ", not this one.",
    ];
    const onclick = () => openVariant(index);
    return renderNotice("info", text, !isOpen && h("button.button.small", { onclick }, "Show it"));
  }

  const assignment = createRegion(loadAssignment, (found) => found && renderAssignment(found));
  const list = createRankedList(buildRequest, { showMoves: true });
  const getListKey = () =>
    JSON.stringify([buildRequest(), getParameter("user"), getParameter("items")]);
  let listKey = getListKey();

  function refresh() {
    assignment.reload({ inBackground: true });
    if (listKey === getListKey()) return;
    listKey = getListKey();
    list.restart();
  }

  const heading = { title: "Preview", summary: "It follows each change, and counts in no result." };
  const element = renderCard(heading, h("div.fields.narrow", user, kind, items), assignment, list);
  return Object.assign(element, { refresh });
}
