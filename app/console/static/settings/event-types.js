// @ts-check
// The form for each event type's role and weight.

import { get, getVersion, put, putVersion } from "../api.js";
import { createActionHandler } from "../components/actions.js";
import { createSelect } from "../components/choices.js";
import { renderDefinitions, renderTable } from "../components/layout.js";
import { renderBadge, renderNotice } from "../components/notices.js";
import { h } from "../dom.js";
import { formatCount, formatNumber } from "../format.js";
import { Form } from "../forms/form.js";
import { createNumberInput } from "../forms/inputs.js";
import { buildFragment } from "../url-state.js";

/**
 * @typedef {{role: string, weight: number, consumes: boolean}} EventType
 * @typedef {[name: string, type: EventType]} Row
 * @typedef {Record<string, Record<string, string | number | null>>} Fields By type and field.
 */

const ROUTE = "admin/event-types";
const ROLES = {
  impression: "The item was shown. That says nothing about the user.",
  browse: "Interest, such as a view or a cart. The item can still be recommended.",
  engagement: "Liking, such as a share. The item leaves the user's lists.",
  conversion: "The goal, such as a purchase. It counts in revenue and conversion rates.",
  negative: "Dislike, such as a return. The item leaves the user's lists.",
  undo: "Cancels the user's earlier events on the item, except conversions.",
};

export async function loadEventTypes() {
  const [{ value: types, etag }, stats] = await Promise.all([
    getVersion(ROUTE),
    get("admin/stats"),
  ]);
  /** @type {Row[]} */
  const rows = Object.entries(types);
  return {
    /** @type {Fields} */
    value: Object.fromEntries(rows.map(([name, { role, weight }]) => [name, { role, weight }])),
    etag,
    rows,
    /** @type {Map<string, number>} */
    counts: new Map(Object.entries(stats.event_types)),
    /** @type {string[]} */
    newNames: stats.new_event_types,
  };
}

/** @param {Awaited<ReturnType<typeof loadEventTypes>>} stored */
export function createEventTypesForm(stored) {
  async function load() {
    stored = await loadEventTypes();
    return stored;
  }

  /** @type {Form<Fields>} */
  const form = new Form({
    title: "the event types",
    fragment: buildFragment("settings"),
    saveLabel: "Save event types",
    saved: stored,
    load,
    save: async (fields, headers) => {
      await putVersion(ROUTE, selectChanges(fields, form.saved.value), headers);
      return load();
    },
    render,
    formatField: (path) => {
      const [, name, key = "role"] = path.match(/^body\.(.*?)(?:\.(role|weight))?$/s) ?? [];
      return name ? formatLabel(name, key) : "";
    },
  });

  /**
   * @param {Row} row
   * @param {"role" | "weight"} key
   */
  function bindField([name], key) {
    // A draft lacks the types that appeared after it was started.
    const getFields = () => ({ ...form.saved.value, ...form.value })[name];
    /** @param {string | number | null} value */
    const onChange = (value) =>
      form.update({ ...form.value, [name]: { ...getFields(), [key]: value } });
    const attributes = { "data-field": `${name}.${key}`, "aria-label": formatLabel(name, key) };
    return { attributes, value: getFields()[key], onChange };
  }

  /** @param {Row} row */
  function renderRole(row) {
    const { attributes, value, onChange } = bindField(row, "role");
    const roles = Object.keys(ROLES).map((role) => [role, role]);
    const input = createSelect({ ...attributes, onchange: () => onChange(input.value) }, roles);
    return Object.assign(input, { value });
  }

  /** @param {Row} row */
  function renderWeight(row) {
    const { attributes, value, onChange } = bindField(row, "weight");
    return createNumberInput({ ...attributes, value, step: "any", required: true }, onChange);
  }

  function renderNewTypesNotice() {
    const { newNames } = stored;
    const onclick = createActionHandler("confirm the roles", async () => {
      await put(ROUTE, Object.fromEntries(newNames.map((name) => [name, {}])));
      stored.newNames = [];
      form.render();
    });
    const text = `${formatCount(newNames.length, "new type")} got a role from the name alone. Check it.`;
    const button = h("button.button", { onclick }, "Confirm roles");
    return newNames.length > 0 && renderNotice("warning", text, button);
  }

  function render() {
    const { rows, counts, newNames } = stored;
    /** @param {Row} row */
    const isNew = ([name]) => newNames.includes(name);
    /** @type {{title: string, kind?: string, cell: (row: Row) => unknown}[]} */
    const columns = [
      {
        title: "Type",
        cell: (row) =>
          h("div.title", h("strong.name", row[0]), isNew(row) && renderBadge("warning", "new")),
      },
      {
        title: "Events",
        kind: "number optional",
        cell: ([name]) => formatNumber(counts.get(name) ?? 0),
      },
      { title: "Consumes", kind: "optional", cell: ([, type]) => (type.consumes ? "yes" : "no") },
      { title: "Role", cell: renderRole },
      { title: "Weight", kind: "number", cell: renderWeight },
    ];
    const sorted = rows.toSorted((a, b) => +isNew(b) - +isNew(a) || b[1].weight - a[1].weight);
    return [
      renderNewTypesNotice(),
      h("div.weights", renderTable(columns, sorted)),
      h("details", h("summary", "What the roles mean"), renderDefinitions(Object.entries(ROLES))),
    ];
  }

  form.render();
  return form.element;
}

/**
 * Only these are sent, so that a new role gets its default weight and other new types stay flagged.
 * @param {Fields} edited
 * @param {Fields} stored
 */
function selectChanges(edited, stored) {
  const changes = Object.entries(edited).flatMap(([name, fields]) => {
    const changed = Object.entries(fields).filter(([key, value]) => value !== stored[name]?.[key]);
    return changed.length ? [[name, Object.fromEntries(changed)]] : [];
  });
  return Object.fromEntries(changes);
}

/**
 * @param {string} name
 * @param {string} key
 */
function formatLabel(name, key) {
  return `${key === "role" ? "Role" : "Weight"} of ${name}`;
}
