// The diagnostics of a response: why the list is short, and what matched nothing.

import { h } from "../dom.js";
import { formatCount, formatList, formatNumber } from "../format.js";
import { buildFragment } from "../url-state.js";
import { renderEmptyState, renderNotice } from "./notices.js";

const CAUSES = {
  hidden: "hidden",
  filter: "outside the filters",
  default_filter: "outside the default filter",
  duplicate: "in an earlier row",
  offset: "skipped",
  candidates: "not among the candidates",
  max_ratings: "with too many interactions",
  exclude: "excluded",
  seen: "already seen",
  negative: "disliked or returned",
  unposted: "never posted",
  source: "the starting point",
  unranked: "not ranked by this kind of list",
  max_per: "over the “at most” limit",
};

/** Takes a response's `short`. */
export function renderShortListNotice({ items: total, left_out: leftOut }, length) {
  if (!total)
    return renderEmptyState(
      "No items yet",
      h("a", { href: buildFragment("overview") }, "Import a file to start"),
    );
  const causes = Object.entries(leftOut).map(
    ([cause, count]) => `${formatNumber(count)} ${CAUSES[cause] ?? cause}`,
  );
  const explanation = causes.length
    ? `Left out: ${formatList(causes)}.`
    : "That is the whole catalogue.";
  return length
    ? renderNotice("neutral", `Only ${formatCount(length, "item")}. ${explanation}`)
    : renderEmptyState("No items to show", explanation);
}

export function renderUnmatchedWarnings(response) {
  const texts = [
    ...response.unknown_items.map((id) => `The item “${id}” is not in the catalogue.`),
    ...response.unknown_attributes.map((name) => `No item has the attribute “${name}”.`),
    ...response.unknown_values.map(
      ({ attribute, value }) => `No item has the ${attribute} “${value}”.`,
    ),
    ...response.unknown_event_types.map((name) => `“${name}” is no event type or role.`),
    ...response.unresolved_references.map(
      (reference) => `The reference ${reference} has no value here, so it matches nothing.`,
    ),
    ...response.unplaced_pins.map(
      (id) => `The pinned item “${id}” is left out: it is hidden, seen or ruled out.`,
    ),
  ];
  return (
    texts.length > 0 &&
    renderNotice(
      "warning",
      texts.map((text) => h("p", text)),
    )
  );
}
