// @ts-check
// A page of several lists, as `POST /pages` would give it. It counts in no result.

import { get, post } from "../api.js";
import { createRemoveButton } from "../components/chip.js";
import { createSelect } from "../components/choices.js";
import { createIcon } from "../components/icons.js";
import { renderCover, renderItemLink } from "../components/item.js";
import { renderCard, renderPageHeader } from "../components/layout.js";
import { createListControls } from "../components/list-controls.js";
import { renderShortListNotice, renderUnmatchedWarnings } from "../components/list-diagnostics.js";
import { renderBadge } from "../components/notices.js";
import { h } from "../dom.js";
import { loadAttributes } from "../filters/attributes.js";
import { restoreFragment, setDraftParameters } from "../forms/drafts.js";
import { FIELD_LABELS } from "../forms/field-labels.js";
import { createNumberInput } from "../forms/inputs.js";
import { createRegion, replaceKeepingFocus } from "../region.js";
import { createViewerFields } from "../scenarios/preview.js";
import { LISTS } from "../scenarios/variant.js";
import { applyChanges, getParameter } from "../url-state.js";

/** @import { Attribute } from "../filters/attributes.js" */
/** @typedef {Record<string, any>} Row As in the request. */

const DRAFT_TITLE = "the page preview";
const MAX_ROW_COUNT = 20;
const DEFAULT_LENGTH = 6;
/** @type {Row[]} */
const DEFAULT_ROWS = [{ list: "recommendations" }, { source: "recent" }, { list: "trending" }].map(
  (row) => ({ ...row, n: DEFAULT_LENGTH }),
);
const NO_KIND = { list: null, source: null, scenario: null };

export function renderPagePreview() {
  restoreFragment(DRAFT_TITLE, ["rows"]);
  const summary = "Several lists in one call, with no item twice. Nothing is stored or counted.";
  const load = () => Promise.all([loadAttributes(), get("admin/scenarios")]);
  return h(
    "div.stack",
    renderPageHeader("Page preview", summary),
    createRegion(load, renderWorkspace),
  );
}

/** @param {[Attribute[], {items: {name: string}[]}]} loaded */
function renderWorkspace([attributes, { items: scenarios }]) {
  /** @type {[kind: Row, label: string][]} */
  const kinds = Object.entries(LISTS).map(([list, label]) => [{ list }, label]);
  kinds.push([{ source: "recent" }, "Because you viewed"]);
  for (const { name } of scenarios) kinds.push([{ scenario: name }, `Scenario: ${name}`]);
  /** @param {Row} row */
  const findKind = (row) =>
    kinds.findLastIndex(([kind]) =>
      Object.entries(kind).every(([key, value]) => row[key] === value),
    );

  const results = createRegion(loadPage, (/** @type {any} */ { body, response }) => [
    response.rows.map((/** @type {any} */ list, /** @type {number} */ index) =>
      renderList(list, kinds[findKind(body.rows[index])]?.[1] ?? `Row ${index + 1}`),
    ),
    h(
      "details",
      h("summary", "API request"),
      h("pre", `POST /pages\n\n${JSON.stringify(body, null, 2)}`),
    ),
  ]);
  const reload = () => results.reload();

  /** @param {Row[]} rows */
  function setRows(rows) {
    setDraftParameters(DRAFT_TITLE, { rows });
    reload();
  }

  /** @param {Row[]} rows */
  function replaceRows(rows) {
    setRows(rows);
    replaceKeepingFocus(editor, renderRows());
  }

  /** @type {(row: Row, index: number, rows: Row[]) => HTMLElement} */
  function renderRow(row, index, rows) {
    const name = `row ${index + 1}`;
    /** @param {Row} changes */
    const update = (changes) =>
      setRows(getRows().with(index, applyChanges(getRows()[index], changes)));
    const onchange = () => update({ ...NO_KIND, ...kinds[kind.selectedIndex][0] });
    const choices = kinds.map(([, label], kindIndex) => [kindIndex, label]);
    const kind = createSelect({ "aria-label": `List of ${name}`, onchange }, choices);
    kind.selectedIndex = findKind(row);
    const length = createNumberInput(
      { "aria-label": `${FIELD_LABELS.n} of ${name}`, value: row.n, min: 1 },
      (n) => update({ n }),
    );
    const onRemove = () => replaceRows(getRows().toSpliced(index, 1));
    return h(
      "li.setting",
      h("div.row-controls", kind, length, rows.length > 1 && createRemoveButton(name, onRemove)),
      h("details", h("summary", "Limits"), createListControls(attributes, row, update)),
    );
  }

  function renderRows() {
    const onclick = () => replaceRows([...getRows(), { list: "popular", n: DEFAULT_LENGTH }]);
    const add = h("button.button.small", { onclick }, createIcon("add"), "Add a row");
    const rows = getRows();
    return [h("ol.stack", rows.map(renderRow)), rows.length < MAX_ROW_COUNT && h("div", add)];
  }

  const editor = h("div.stack", renderRows());
  const viewer = h("div.fields", Object.values(createViewerFields(reload)));
  const heading = { title: "Rows", summary: "An earlier row gets an item first." };
  return h("div.with-aside.aside-first", renderCard(heading, viewer, editor), results);
}

/** @returns {Row[]} */
function getRows() {
  return getParameter("rows", DEFAULT_ROWS);
}

async function loadPage() {
  const body = applyChanges(
    {},
    { user_id: getParameter("user"), items: getParameter("items", []), rows: getRows() },
  );
  const rows = getRows().map((row) => ({ ...row, include_attributes: true })); // for the pictures
  return { body, response: await post("admin/preview/page", { ...body, rows }) };
}

/**
 * @param {any} list A row of the response.
 * @param {string} title
 */
function renderList(list, title) {
  const { items, short, variant, source_item: source } = list;
  /** @param {any} item */
  const renderTile = (item) => h("li", renderCover(item), renderItemLink(item));
  const summary =
    source === null
      ? "With no history, it shows personal picks."
      : source && renderItemLink(source);
  return renderCard(
    { title, summary, action: variant && renderBadge("info", `variant ${variant}`) },
    renderUnmatchedWarnings(list),
    items.length > 0 && h("ol.tiles", items.map(renderTile)),
    short && renderShortListNotice(short, items.length),
  );
}
