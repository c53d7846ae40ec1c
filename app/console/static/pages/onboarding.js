// The overview of an empty store: how to start.

import { session } from "../api.js";
import { renderCard } from "../components/layout.js";
import { h } from "../dom.js";

const EVENTS =
  "user_id,item_id,type,timestamp\nada,heat,purchase,2024-03-01\nada,up,view,2024-03-02";
const ITEMS = "item_id,title,genre,year\nheat,Heat,Crime|Drama,1995\nup,Up,Animation,2009";

export function renderOnboarding() {
  const steps = h(
    "ol.first-steps",
    renderStep(
      "Import orders, views or ratings",
      "Drop a file below. Usual column names are recognised.",
      EVENTS,
    ),
    renderStep(
      "Add items, if you have them",
      "Other columns become attributes, for filters and new items.",
      ITEMS,
    ),
    renderStep(
      "Ask for a list",
      "Lists work at once, and are personal after the first training run.",
      buildListCommand(),
    ),
  );
  const summary = [
    "The store is empty. To look around with sample data first, run ",
    h("code", "cimf demo"),
    ".",
  ];
  return renderCard({ title: "Get your first recommendations", summary }, steps);
}

function renderStep(title, text, example) {
  return h("li", h("h3", title), h("p.summary", text), h("pre", example));
}

function buildListCommand() {
  const url = new URL("users/ada/recommendations", location.href).href.replaceAll("'", "%27");
  const key = session.hasKey() ? ' -H "Authorization: Bearer $CIMF_ADMIN_KEY"' : "";
  return `curl '${url}'${key}`;
}
