// Simulates a guest's events, ratings and interests, and shows their list. Nothing is stored.

import { get, post } from "../api.js";
import { showToast } from "../components/actions.js";
import { createChip } from "../components/chip.js";
import { createSelect, createTabs } from "../components/choices.js";
import { renderInteractionBadge } from "../components/events.js";
import { Guest } from "../components/guest.js";
import {
  getItemName,
  renderAttributeTags,
  renderCover,
  renderHiddenBadge,
  renderItemById,
  renderItemLink,
} from "../components/item.js";
import { renderCard, renderPageHeader } from "../components/layout.js";
import { createListCard } from "../components/list-card.js";
import { renderEmptyState } from "../components/notices.js";
import { computeRatingSteps, createRatingInput } from "../components/rating.js";
import { createSearchResults, debounceInput } from "../components/search.js";
import { h, setChildren } from "../dom.js";
import { loadAttributes, searchValues } from "../filters/attributes.js";
import { formatNumber } from "../format.js";
import { createRegion, replaceKeepingFocus } from "../region.js";
import { getParameter, setParameters } from "../url-state.js";

const PAGE_SIZE = 12;
const EVENT_LABELS = { view: "View", purchase: "Buy" };

export function renderPlaygroundPage() {
  const header = renderPageHeader(
    "Playground",
    "Browse as a guest and watch the list change. Nothing is stored.",
  );
  return h(
    "div.stack",
    header,
    createRegion(() => Promise.all([get("admin/stats"), loadAttributes()]), renderPlayground),
  );
}

function renderPlayground([stats, attributes]) {
  const chips = h("div.chips");
  const showChips = () => replaceKeepingFocus(chips, renderHistory(guest));
  const guest = new Guest(() => {
    showChips();
    for (const input of choices.querySelectorAll("input"))
      if (input.isChecked) input.checked = input.isChecked();
    lists.restart();
    if (!isListInView()) announceChange();
  });
  const isListInView = () => lists.getBoundingClientRect().top < innerHeight / 2;
  const announceChange = () => {
    const onclick = () => lists.firstChild.scrollIntoView({ behavior: "smooth" });
    const button = h("button.button.small", { onclick }, "Show the list");
    showToast("good", "The guest's list has changed.", button);
  };
  const lists = createListCard("The guest's list", buildListKinds(guest), {
    lead: chips,
    showMoves: true,
  });
  const steps = stats.ratings > 0 && computeRatingSteps(stats);
  const views = {
    items: () =>
      createSearchResults(
        "items",
        (items) =>
          h(
            "ul.rows.catalogue",
            items.map((item) => renderItem(item, guest, steps)),
          ),
        {
          limit: PAGE_SIZE,
          loadDefaultPage: loadPopularItems,
        },
      ),
    interests: () => renderInterests(attributes, guest),
  };
  const choices = h("div.stack");
  const labels = { items: "Items", interests: "Interests" };
  const action = createTabs("choose", "Choose", labels, (view) =>
    setChildren(choices, views[view]()),
  );
  showChips();
  return h("div.with-aside.aside-first", renderCard({ title: "The shop", action }, choices), lists);
}

function buildListKinds(guest) {
  const buildCartRequest = () => {
    const items = guest.getPurchasedIds();
    if (!items.length) return { missingInput: "Buy something, and see what goes with it." };
    return { route: "together", body: { ...guest.getFields(), items } };
  };
  const createRequestBuilder = (route) => () => ({ route, body: guest.getFields() });
  return {
    personal: {
      label: "For them",
      summary: "What they may want next.",
      buildRequest: createRequestBuilder("recommendations"),
    },
    together: {
      label: "Bought together",
      summary: "What goes with their basket.",
      buildRequest: buildCartRequest,
    },
    trending: {
      label: "Trending",
      summary: "What is popular right now.",
      buildRequest: createRequestBuilder("trending"),
    },
  };
}

async function loadPopularItems() {
  const { items } = await post("popular", {
    n: PAGE_SIZE,
    diversity: 0.5,
    include_attributes: true,
  });
  const shown = items.map(({ item_id: id, title, attributes }) => ({ id, title, attributes }));
  return { items: shown, next_cursor: null };
}

function renderItem(item, guest, steps) {
  const name = getItemName(item);
  const renderButton = ([type, label]) =>
    h(
      "button.button.small",
      { "aria-label": `${label} ${name}`, onclick: () => guest.addEvent(item.id, type) },
      label,
    );
  const rating =
    steps &&
    createRatingInput({
      id: item.id,
      label: name,
      steps,
      value: () => guest.getRating(item.id),
      onRate: (rating) => guest.setRating(item.id, rating),
    });
  const title = h("div.title", renderItemLink(item), renderHiddenBadge(item));
  const buttons = h("div.event-buttons", Object.entries(EVENT_LABELS).map(renderButton));
  return h("li", renderCover(item), title, buttons, renderAttributeTags(item.attributes), rating);
}

/** The labels that several items share. */
function renderInterests(attributes, guest) {
  const shared = attributes.filter(
    ({ min, common_values: [top] }) => min === null && top?.items > 1,
  );
  if (!shared.length)
    return renderEmptyState(
      "No interests to tick",
      "They come from the items' labels, such as a genre or a brand.",
    );
  const search = h("input", {
    type: "search",
    "aria-label": "Search the interests",
    placeholder: "Search",
    maxlength: 200,
    oninput: debounceInput(() => checkboxes.reload()),
  });
  const onchange = () => {
    setParameters({ interest: attribute.value });
    search.value = "";
    checkboxes.reload();
  };
  const attribute = createSelect(
    { "aria-label": "Kind of interest", onchange },
    shared.map(({ name }) => [name, name]),
    getParameter("interest"),
  );
  const load = async () => {
    const [{ name, distinct_values: total }, text] = [
      shared[attribute.selectedIndex],
      search.value,
    ];
    return { name, total, text, values: await searchValues(name, text.trim()) };
  };
  const checkboxes = createRegion(load, ({ name, total, text, values }) => {
    const renderCheckbox = (value) => {
      const isChecked = () => guest.hasInterest(name, value);
      const onchange = ({ target }) => guest.setInterest(name, value, target.checked);
      const input = h("input", { type: "checkbox", checked: isChecked(), onchange });
      return h("label", Object.assign(input, { isChecked }), h("span.name", String(value)));
    };
    if (!values.length) return renderEmptyState(`No ${name} matches “${text}”`);
    const hint = `Showing ${values.length} of ${formatNumber(total)}. Search for the others.`;
    return [
      h("div.checkboxes", values.map(renderCheckbox)),
      values.length < total && h("p.summary", hint),
    ];
  });
  return [h("div.inline", attribute, search), checkboxes];
}

/** The guest's history and interests, each with a remove button. */
function renderHistory(guest) {
  const renderInteraction = (entry) =>
    createChip([renderInteractionBadge(entry), renderItemById(entry.item_id)], entry.item_id, () =>
      guest.removeInteraction(entry),
    );
  const renderInterest = ([name, values]) =>
    [values]
      .flat()
      .map((value) =>
        createChip([h("span.muted", "likes"), String(value)], `${name} ${value}`, () =>
          guest.setInterest(name, value, false),
        ),
      );
  const chips = [
    ...Object.entries(guest.interests).flatMap(renderInterest),
    ...[...guest.ratings, ...guest.events].map(renderInteraction),
  ];
  const clear = h("button.button.small", { onclick: () => guest.clear() }, "Clear all");
  return chips.length > 0 && [chips, clear];
}
