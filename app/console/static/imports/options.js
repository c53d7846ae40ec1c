// The options of an import, as a form made from the upload route's own OpenAPI description.

import { get } from "../api.js";
import { h } from "../dom.js";
import { createRegion } from "../region.js";

const NON_OPTION_PARAMETERS = ["filename", "dry_run", "import_id"];

export const formatOption = (name) => `--${name.replaceAll("_", "-")}`;

/**
 * A <details> element whose `getQuery()` gives query parameters, and whose `reset()` clears them.
 */
export function createImportOptions(onApply) {
  const onsubmit = (event) => {
    event.preventDefault();
    onApply();
  };
  const form = h("form", { onsubmit });
  const element = h("details", h("summary", "Reading options"), form);
  element.addEventListener(
    "toggle",
    () => form.append(createRegion(loadParameters, renderFields)),
    { once: true },
  );
  const toQueryPairs = ([name, text]) => {
    const values = form.elements[name].dataset.list ? text.split(",") : [text];
    return values.map((value) => [name, value.trim()]).filter(([, value]) => value);
  };
  const getQuery = () => [...new FormData(form)].flatMap(toQueryPairs);
  return Object.assign(element, { getQuery, reset: () => form.reset() });
}

async function loadParameters() {
  const { paths } = await get("openapi.json");
  return paths["/admin/import"].post.parameters.filter(
    ({ name }) => !NON_OPTION_PARAMETERS.includes(name),
  );
}

// Labelled as on the command line, because that is how errors name them.
function renderFields(parameters) {
  const renderField = ({ name, description, schema }) => {
    const label = h("code", formatOption(name));
    return h(
      "label",
      label,
      createControl(name, schema.anyOf?.[0] ?? schema),
      h("span.summary", description),
    );
  };
  const apply = h(
    "footer.saving",
    h("button.button", { type: "reset" }, "Clear the options"),
    h("button.button", "Read with these options"),
  );
  return [h("div.fields", parameters.map(renderField)), apply];
}

function createControl(name, { type, enum: choices }) {
  if (type === "boolean") return h("input", { name, type: "checkbox", value: "true" });
  if (type === "array")
    return h("input", { name, "data-list": "true", placeholder: "one, another" });
  if (!choices) return h("input", { name, placeholder: "automatic" });
  return h(
    "select",
    { name },
    h("option", { value: "" }, "automatic"),
    choices.map((entry) => h("option", entry)),
  );
}
