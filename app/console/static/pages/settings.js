// What each kind of event means, the default filter, and the rating scale.

import { renderCard, renderPageHeader } from "../components/layout.js";
import { h } from "../dom.js";
import { createRegion } from "../region.js";
import { createDefaultFilterForm, loadDefaultFilter } from "../settings/default-filter.js";
import { createEventTypesForm, loadEventTypes } from "../settings/event-types.js";
import { createScaleForm, loadScale } from "../settings/scale.js";

const EVENT_TYPES = {
  title: "Event types",
  summary:
    "A role says what an event means, and a weight how much. Lists follow a change at once, " +
    "and the model from its next run.",
};
const DEFAULT_FILTER = {
  title: "Default filter",
  summary: "It applies to every list, and no request escapes it.",
};
const SCALE = { title: "Rating scale", summary: "The worst and the best rating." };

export function renderSettingsPage() {
  return h(
    "div.stack",
    renderPageHeader(
      "Settings",
      "How events and ratings are read, and which items lists may hold.",
    ),
    renderCard(EVENT_TYPES, createRegion(loadEventTypes, createEventTypesForm)),
    h(
      "div.with-aside",
      renderCard(DEFAULT_FILTER, createRegion(loadDefaultFilter, createDefaultFilterForm)),
      renderCard(SCALE, createRegion(loadScale, createScaleForm)),
    ),
  );
}
