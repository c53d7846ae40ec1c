// A selected value with a remove button.

import { h } from "../dom.js";
import { createIcon } from "./icons.js";

export function createChip(content, name, onRemove) {
  return h("span.chip", h("span", content), createRemoveButton(name, onRemove));
}

export function createRemoveButton(name, onclick) {
  const attributes = { type: "button", "aria-label": `Remove ${name}`, onclick };
  return h("button.remove", attributes, createIcon("close"));
}
