// A list from the service, with its reasons and the request that gave it.

import { post } from "../api.js";
import { h } from "../dom.js";
import { formatNumber, formatPercent } from "../format.js";
import { createRegion, IDLE_POLL_MS } from "../region.js";
import { getParameter, isEmpty, setParameters } from "../url-state.js";
import { renderAttributeTags, renderCover, renderItemLink } from "./item.js";
import { renderShortListNotice, renderUnmatchedWarnings } from "./list-diagnostics.js";
import { renderBadge, renderEmptyState, renderNotice } from "./notices.js";
import { renderRating } from "./rating.js";
import { renderReasons } from "./reasons.js";

const PAGE_SIZE = 10;
const MAX_LENGTH = 100;
const FALLBACKS = {
  fallback_no_history:
    "There is no history to go on yet, so this is the list that anyone would get.",
  fallback_no_model: "No model has been trained yet, so these are the most popular items.",
  fallback_coupling: "Too few people have chosen this item, so these are alike in their details.",
  fallback_popular: "Too little is known about this yet, so these are simply popular items.",
  fallback_unknown_cart:
    "Nothing is known about these items yet, so this list is not based on them.",
  fallback_shared_attributes:
    "No model has been trained yet, so these simply share attribute values.",
};

/**
 * `buildRequest()` gives {route, body}, with `wrap(body)` if the route takes more around it; or
 * {missingInput}, which says what must be chosen first. The region gains `restart()`, for a new
 * request. With `showMoves`, entries then say how they moved.
 */
export function createRankedList(buildRequest, { showMoves = false } = {}) {
  let [shownIds, previousIds] = [null, null];

  async function load() {
    const { route, body, wrap = (fields) => fields, missingInput } = buildRequest();
    if (missingInput) return { missingInput };
    const n = getParameter("n", 0) || (body.n ?? PAGE_SIZE);
    const requestBody = wrap({ ...body, n, explain: true, include_attributes: true });
    const response = await post(route, requestBody);
    delete response.list_id; // or no two responses would be alike
    return { route, requestBody, response };
  }

  function render({ missingInput, route, requestBody, response }) {
    shownIds = response?.items.map(({ item_id: id }) => id);
    if (missingInput) return renderEmptyState("No list yet", missingInput);
    const { items, strategy, short } = response;
    const showMore = () => reload(items.length + PAGE_SIZE, null);
    const more =
      !short && items.length < MAX_LENGTH && h("button.button", { onclick: showMore }, "Show more");
    return [
      renderUnmatchedWarnings(response),
      response.source_item &&
        h(
          "div.title",
          h("span.muted", "Because they viewed"),
          renderItemLink(response.source_item),
        ),
      items.length > 0 && [
        FALLBACKS[strategy] && renderNotice("info", FALLBACKS[strategy]),
        h(
          "ol.entries",
          items.map((item, index) => renderEntry(item, index, previousIds)),
        ),
      ],
      short && renderShortListNotice(short, items.length),
      h("footer.list-footer", renderRequestDetails(route, requestBody, response), more),
    ];
  }

  function reload(n, comparedWith) {
    previousIds = comparedWith;
    setParameters({ n });
    list.reload();
  }

  const isPending = ({ response }) =>
    response && (response.model_version === null || !response.items.length);
  const list = createRegion(load, render, (data) => isPending(data) && IDLE_POLL_MS);
  return Object.assign(list, { restart: () => reload(null, showMoves && shownIds) });
}

function renderEntry(item, index, previousIds) {
  const moveBadge = previousIds && renderMoveBadge(previousIds.indexOf(item.item_id), index);
  const title = h("div.title", renderItemLink(item), renderRuleBadge(item), moveBadge);
  const figure = isEmpty(item.similarity)
    ? renderPrediction(item.predicted_rating)
    : renderMeasure(formatPercent(item.similarity), "alike");
  return h(
    "li.entry",
    h("span.position", index + 1),
    renderCover(item),
    title,
    figure,
    renderAttributeTags(item.attributes),
    item.explanation && renderReasons(item.explanation),
  );
}

function renderPrediction(rating) {
  return rating !== null && renderMeasure(renderRating(rating, rating.toFixed(1)), "predicted");
}

function renderMeasure(value, label) {
  return h("div.measure", h("strong", value), h("span", label));
}

function renderRuleBadge({ rule, boost }) {
  if (rule === "pin") return renderBadge("info", "pinned");
  return (
    rule === "boost" &&
    renderBadge("info", `${boost < 1 ? "lowered" : "boosted"} ×${formatNumber(boost)}`)
  );
}

function renderMoveBadge(from, to) {
  if (from < 0) return renderBadge("info", "new");
  return (
    from !== to &&
    (from > to
      ? renderBadge("good", `up ${from - to}`)
      : renderBadge("neutral", `down ${to - from}`))
  );
}

function renderRequestDetails(route, body, { model_version: version }) {
  const summary = h(
    "summary",
    "API request",
    version !== null && ` · answered by model ${version}`,
  );
  return h("details", summary, h("pre", `POST /${route}\n\n${JSON.stringify(body, null, 2)}`));
}
