// The user search, and a user's history and lists.

import { buildPath, get } from "../api.js";
import { createSplitPanes, createTabs } from "../components/choices.js";
import { renderTimeline } from "../components/events.js";
import { renderItemLink } from "../components/item.js";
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
import { renderRating } from "../components/rating.js";
import { renderRelativeTime } from "../components/relative-time.js";
import { createSearchResults } from "../components/search.js";
import { h, setChildren } from "../dom.js";
import { formatCount, formatNumber, formatValues } from "../format.js";
import { createRegion } from "../region.js";
import { buildFragment, getParameter } from "../url-state.js";

const [RATINGS_PAGE_SIZE, EVENTS_PAGE_SIZE] = [1000, 100];
const COLUMNS = [
  { title: "User", cell: ({ id }) => h("a.name", { href: buildFragment("users", { id }) }, id) },
  { title: "Events", kind: "number", cell: ({ events }) => formatNumber(events) },
  { title: "Ratings", kind: "number", cell: ({ ratings }) => formatNumber(ratings) },
];

export function renderUsersPage() {
  const id = getParameter("id");
  if (id)
    return [
      renderBackLink(buildFragment("users"), "Users"),
      createRegion(() => get(buildPath`users/${id}`), renderUser),
    ];
  const header = renderPageHeader(
    "Users",
    "Open one to see their history, their list, and the reasons for it.",
  );
  const results = createSearchResults("users", (users) => renderTable(COLUMNS, users));
  return h("div.stack", header, h("section.card", results));
}

function renderUser(user) {
  const { id, ratings, events } = user;
  const lists = createListCard("Recommendations", {
    personal: {
      label: "For them",
      summary: "What they are likeliest to want next.",
      buildRequest: () => ({ route: "recommendations", body: { user_id: id } }),
    },
    again: {
      label: "Buy it again",
      summary: "What they have had before, likeliest now first.",
      buildRequest: () => ({ route: buildPath`users/${id}/again` }),
    },
  });
  const aside = h("div.stack", renderProfileCard(user), renderHistoryCard(user));
  return [
    renderPageHeader(id, `${formatCount(events, "event")} · ${formatCount(ratings, "rating")}`),
    createSplitPanes(lists, aside, { main: "Recommendations", aside: "History" }),
  ];
}

function renderProfileCard({ attributes, interests }) {
  const toPairs = (values, label) =>
    Object.entries(values ?? {}).map(([name, value]) => [label(name), formatValues(value)]);
  const fields = [...toPairs(attributes, String), ...toPairs(interests, (name) => `Likes ${name}`)];
  return fields.length > 0 && renderCard({ title: "About them" }, renderDefinitions(fields));
}

function renderHistoryCard({ id, ratings, events }) {
  const title = "History";
  if (!ratings && !events)
    return renderCard({ title }, renderEmptyState("Nothing rated or done yet"));
  const renderPages = (kind, limit, render) =>
    createPagedRegion(
      kind,
      (cursor) => get(buildPath`users/${id}/${kind}`, { cursor, limit }),
      render,
    );
  const views = {
    events: () => renderPages("events", EVENTS_PAGE_SIZE, renderTimeline),
    ratings: () => [
      h("p.summary", ratings > RATINGS_PAGE_SIZE ? "Best first, within each page." : "Best first."),
      renderPages("ratings", RATINGS_PAGE_SIZE, renderRatings),
    ],
  };
  const labels = { ...(events && { events: "Events" }), ...(ratings && { ratings: "Ratings" }) };
  const content = h("div.stack");
  const action = createTabs("history", title, labels, (kind) =>
    setChildren(content, views[kind]()),
  );
  return renderCard({ title, action }, content);
}

function renderRatings(entries) {
  const sorted = entries
    .filter(({ rating }) => rating !== null) // the others are among the events
    .sort((a, b) => b.rating - a.rating || new Date(b.timestamp) - new Date(a.timestamp));
  const renderRow = (entry) =>
    h(
      "li",
      h("div", renderItemLink(entry), entry.timestamp && renderRelativeTime(entry.timestamp)),
      renderRating(entry.rating),
    );
  return h("ul.rows.history", sorted.map(renderRow));
}
