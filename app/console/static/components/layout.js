// The layout components of pages.

import { h } from "../dom.js";
import { createIcon } from "./icons.js";

export function renderBrand() {
  return h("div.brand", h("img", { src: "console/logo.svg", alt: "" }), "cimf");
}

export function renderPageHeader(title, summary, action) {
  return h("header.page-header", h("div", h("h1", title), h("div.summary", summary)), action);
}

export function renderBackLink(href, label) {
  return h("a.back", { href }, createIcon("back"), label);
}

export function renderCard(/** @type {any} */ { title, summary, action }, ...content) {
  const header = h("header", h("div", h("h2", title), summary && h("p.summary", summary)), action);
  return h("section.card", { "aria-label": title }, header, content);
}

/** Pairs of a label and its value. A pair that is false is left out. */
export function renderDefinitions(pairs) {
  const renderDefinition = ([label, value]) => h("div", h("dt", label), h("dd", value));
  return h("dl.facts", pairs.filter(Boolean).map(renderDefinition));
}

/**
 * Each column is {title, cell(row), kind}; its kind is a class: "number", or "optional" when
 * narrow.
 */
export function renderTable(columns, rows) {
  const renderHeading = ({ title, kind }) => h("th", { scope: "col", class: kind }, title);
  const renderRow = (row) =>
    h(
      "tr",
      columns.map(({ cell, kind }) => h("td", { class: kind }, cell(row))),
    );
  const element = h(
    "table",
    h("thead", h("tr", columns.map(renderHeading))),
    h("tbody", rows.map(renderRow)),
  );
  return h("div.table", element);
}

/** A control under its label. */
export function renderField(label, control) {
  return h("label.field", h("span", label), control);
}
