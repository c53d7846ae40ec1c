// @ts-check
// The form for the filter that applies to every list.

import { getVersion, putVersion } from "../api.js";
import { loadAttributes } from "../filters/attributes.js";
import { createFilterBuilder } from "../filters/builder.js";
import { formatFieldPath } from "../forms/field-labels.js";
import { Form } from "../forms/form.js";
import { buildFragment } from "../url-state.js";

/** @import { Filter } from "../filters/clauses.js" */

const ROUTE = "admin/default-filter";

export function loadDefaultFilter() {
  return Promise.all([getVersion(ROUTE), loadAttributes()]);
}

/** @param {Awaited<ReturnType<typeof loadDefaultFilter>>} loaded */
export function createDefaultFilterForm([saved, attributes]) {
  /** @type {Form<Filter>} */
  const form = new Form({
    title: "the default filter",
    fragment: buildFragment("settings"),
    saveLabel: "Save filter",
    saved,
    load: () => getVersion(ROUTE),
    save: (filter, headers) => putVersion(ROUTE, filter, headers),
    render: () =>
      createFilterBuilder(attributes, form.value, (filter) => form.update(filter)).element,
    formatField: (path) => formatFieldPath(path.replace("body", "body.filter")),
  });
  form.render();
  return form.element;
}
