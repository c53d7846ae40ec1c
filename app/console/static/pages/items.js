// The item search, and an item's attributes and related items.

import { buildPath, get } from "../api.js";
import { createSplitPanes } from "../components/choices.js";
import {
  createPicture,
  getItemName,
  renderAttributeTags,
  renderCover,
  renderHiddenBadge,
  renderItemById,
  renderItemLink,
} from "../components/item.js";
import {
  renderBackLink,
  renderCard,
  renderDefinitions,
  renderPageHeader,
  renderTable,
} from "../components/layout.js";
import { createListCard } from "../components/list-card.js";
import { renderEmptyState } from "../components/notices.js";
import { createPagedRegion } from "../components/paged-region.js";
import { createSearchResults } from "../components/search.js";
import { SIMILARITY_MEASURES } from "../components/similarity-measures.js";
import { h } from "../dom.js";
import { formatNumber, formatPrecisePercent, formatValues } from "../format.js";
import { createRegion } from "../region.js";
import { buildFragment, getParameter } from "../url-state.js";

const VARIANTS_PAGE_SIZE = 10;
const COLUMNS = [
  {
    title: "Item",
    cell: (item) =>
      h("div.title", renderCover(item), renderItemLink(item), renderHiddenBadge(item)),
  },
  {
    title: "Attributes",
    kind: "optional",
    cell: ({ attributes }) => renderAttributeTags(attributes),
  },
  { title: "Id", kind: "optional", cell: ({ id }) => h("code.name", id) },
];

export function renderItemsPage() {
  const id = getParameter("id");
  if (id)
    return [
      renderBackLink(buildFragment("items"), "Items"),
      createRegion(() => get(buildPath`items/${id}`), renderItem),
    ];
  const header = renderPageHeader(
    "Items",
    "Open one to see what is like it, and what goes with it.",
  );
  const results = createSearchResults("items", (items) => renderTable(COLUMNS, items));
  return h("div.stack", header, h("section.card", results));
}

function renderItem(item) {
  const similar = Object.entries(SIMILARITY_MEASURES).map(([by, [label, summary]]) => {
    const buildRequest = () => ({ route: buildPath`items/${item.id}/similar`, body: { by } });
    return [by, { label, summary, buildRequest }];
  });
  const together = {
    label: "Bought together",
    summary: "What people choose in the same visit.",
    buildRequest: () => ({ route: buildPath`items/${item.id}/together` }),
  };
  const lists = createListCard("Related items", { ...Object.fromEntries(similar), together });
  const attributes = Object.entries(item.attributes).map(([name, value]) => [
    name,
    formatValues(value),
  ]);
  const attributesCard = renderCard(
    { title: "Attributes" },
    createPicture(item),
    attributes.length ? renderDefinitions(attributes) : renderEmptyState("No attributes"),
  );
  const aside = h("div.stack", attributesCard, createTrafficCard(item), createVariantsCard(item));
  return [
    renderPageHeader(getItemName(item), h("code", item.id), renderHiddenBadge(item)),
    createSplitPanes(lists, aside, { main: "Related items", aside: "Details" }),
  ];
}

function createTrafficCard({ id }) {
  const render = ({ impressions, clicks, click_rate: rate }) =>
    renderDefinitions([
      ["Impressions", formatNumber(impressions)],
      ["Clicks", formatNumber(clicks)],
      ["Click rate", rate === null ? "–" : formatPrecisePercent(rate)],
    ]);
  const heading = {
    title: "Traffic",
    summary: "Of reported impressions with a user. Variants count together.",
  };
  return renderCard(
    heading,
    createRegion(() => get(buildPath`admin/items/${id}/traffic`), render),
  );
}

/** For a variant, it lists the whole group. It is empty for an item that is in no group. */
function createVariantsCard({ id, parent_id: parentId }) {
  const loadPage = (cursor) =>
    get("items", { parent_id: parentId ?? id, cursor, limit: VARIANTS_PAGE_SIZE });
  const renderVariant = (variant) => {
    const title = h("div.title", renderItemLink(variant), renderHiddenBadge(variant));
    return h("li", renderCover(variant), h("div", title, renderAttributeTags(variant.attributes)));
  };
  const renderPage = (variants) => h("ul.rows.variants", variants.map(renderVariant));
  const parent =
    parentId &&
    h("div", h("p.summary", "It inherits the other attributes of"), renderItemById(parentId));
  const render = ({ items }) =>
    items.length > 0 &&
    renderCard({ title: "Variants" }, parent, createPagedRegion("variants", loadPage, renderPage));
  return createRegion(() => loadPage(null), render);
}
