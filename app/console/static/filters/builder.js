// @ts-check
// The editor of a filter: one condition at a time, or as JSON for deeper nesting.

import { post } from "../api.js";
import { createSelect } from "../components/choices.js";
import { h } from "../dom.js";
import { createAddForm } from "../forms/inputs.js";
import { replaceKeepingFocus } from "../region.js";
import { renderClauses } from "./chips.js";
import { addClause, buildFilter, parseFilter } from "./clauses.js";
import { createConditionForm } from "./condition-form.js";

/** @import { Attribute } from "./attributes.js" */
/** @import { Clause, Filter } from "./clauses.js" */

const CONNECTIVE_LABELS = { and: "and", or: "or", not: "and not" };

/**
 * @param {Attribute[]} attributes
 * @param {Filter | undefined} filter
 * @param {(filter: Filter, clauses: Clause[]) => void} onChange
 */
export function createFilterBuilder(attributes, filter, onChange) {
  let clauses = parseFilter(filter);
  const chips = h("div.chips");
  const connective = createSelect(
    { "aria-label": "Combine", title: "“or” is an alternative to the last condition" },
    Object.entries(CONNECTIVE_LABELS),
  );
  const form = createConditionForm(attributes, "Add filter", (clause) =>
    setClauses(addClause(clauses, clause, connective.value)),
  );
  form.prepend(connective);

  // Its text is a pending entry only once it differs from the filter.
  const json = h("textarea", { "aria-label": "Filter as JSON", rows: 5, spellcheck: "false" });
  json.addEventListener("input", () => json.setAttribute("required", ""));
  const jsonForm = createAddForm("Apply JSON", [json], async () => {
    const edited = JSON.parse(json.value);
    await post("admin/preview", { variant: { filter: edited, list: "popular", n: 1 } }); // validates it
    setClauses(parseFilter(edited));
  });

  /** @param {Clause[]} changed */
  function setClauses(changed) {
    clauses = changed;
    renderFilter();
    onChange(buildFilter(clauses), clauses);
  }

  function renderFilter() {
    replaceKeepingFocus(chips, renderClauses(clauses, setClauses));
    Object.assign(connective, { value: "and", hidden: clauses.length === 0 });
    Object.assign(json, { value: JSON.stringify(buildFilter(clauses), null, 2), required: false });
  }

  renderFilter();
  const details = h("details.json", h("summary", "Edit as JSON"), jsonForm);
  return { element: h("div.filter", form, chips, details), getClauses: () => clauses, setClauses };
}
