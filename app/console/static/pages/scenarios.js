// The scenarios page: saved list settings, and each variant's results.

import { buildPath, get, remove } from "../api.js";
import { createActionHandler } from "../components/actions.js";
import { createTabs } from "../components/choices.js";
import { renderBackLink, renderCard, renderPageHeader, renderTable } from "../components/layout.js";
import { renderBadge, renderEmptyState, renderNotice } from "../components/notices.js";
import { renderRelativeTime } from "../components/relative-time.js";
import { h, setChildren } from "../dom.js";
import { loadAttributes } from "../filters/attributes.js";
import { formatPercent } from "../format.js";
import { getDraft, listDrafts, setDraft } from "../forms/drafts.js";
import { createAddForm } from "../forms/inputs.js";
import { createRegion } from "../region.js";
import { computeFractions, parseScenario } from "../scenarios/draft.js";
import { createScenarioEditor, formatScenarioTitle, loadScenario } from "../scenarios/editor.js";
import { createResults } from "../scenarios/results.js";
import { NAME_LIMITS } from "../scenarios/variant.js";
import { buildFragment, getParameter, setParameters } from "../url-state.js";

const COLUMNS = [
  {
    title: "Scenario",
    cell: ({ name }) => h("a.name", { href: buildFragment("scenarios", { name }) }, name),
  },
  { title: "Variants", kind: "optional", cell: renderShares },
  {
    title: "Last changed",
    kind: "number",
    cell: (scenario) => renderRelativeTime(scenario.started_at),
  },
];

export function renderScenariosPage() {
  const name = getParameter("name");
  if (!name) return renderScenarioList();
  const page = createRegion(
    () => loadScenario(name),
    (saved) => renderScenario(name, saved !== null, page.reload),
  );
  return [renderBackLink(buildFragment("scenarios"), "Scenarios"), page];
}

function renderScenarioList() {
  const header = renderPageHeader(
    "Scenarios",
    "A scenario holds the settings of one list on your site. Test its variants against each other.",
  );
  const hint = "Make one for your home page, then ask for lists with scenario=home.";
  const saved = createRegion(
    () => get("admin/scenarios"),
    ({ items }) =>
      items.length ? renderTable(COLUMNS, items) : renderEmptyState("No scenarios yet", hint),
  );
  const input = h("input", { "aria-label": "Name", placeholder: "e.g. home-page", ...NAME_LIMITS });
  const action = createAddForm("New scenario", [input], async () => {
    const name = input.value.trim();
    if (!name) throw new Error("a name must have more than spaces.");
    if (await loadScenario(name)) throw new Error(`the scenario “${name}” exists already.`);
    location.hash = buildFragment("scenarios", { name });
  });
  const drafts = listDrafts()
    .filter(({ fragment }) => fragment.startsWith(buildFragment("scenarios")))
    .map(({ title, fragment }) =>
      renderNotice(
        "info",
        `There are unsaved changes to ${title}.`,
        h("a.button", { href: fragment }, "Continue"),
      ),
    );
  return h("div.stack", header, drafts, renderCard({ title: "Saved scenarios", action }, saved));
}

function renderShares({ variants }) {
  const fractions = computeFractions(Object.values(variants));
  const renderTag = (name, index) => h("span.tag", `${name} ${formatPercent(fractions[index])}`);
  return h("div.tags", Object.keys(variants).map(renderTag));
}

/** `saved` is false until a new scenario has been saved. */
function renderScenario(name, saved, reload) {
  const onReplace = () => (saved ? setParameters({ comparison: null }) : reload());
  // The earlier settings become a draft, so that they are previewed and confirmed like any edit.
  const onRestore = async (earlier) => {
    const [title, fragment] = [formatScenarioTitle(name), buildFragment("scenarios", { name })];
    if (getDraft(title) && !confirm(`Replace the unsaved changes to ${title}?`)) return;
    const { value, etag } = parseScenario({ ...(await loadScenario(name)), ...earlier });
    setDraft(title, { value, etag, title, fragment });
    location.hash = fragment;
  };
  const views = {
    variants: () =>
      createRegion(
        () => Promise.all([loadScenario(name), loadAttributes()]),
        ([scenario, attributes]) => createScenarioEditor(name, scenario, attributes, onReplace),
      ),
    results: () => createResults(name, onRestore),
  };
  const content = h("div.stack");
  const labels = { variants: "Variants", ...(saved && { results: "Results" }) };
  const choice = createTabs("view", "View", labels, (view) => setChildren(content, views[view]()));
  const onclick = createActionHandler("delete the scenario", async () => {
    if (!confirm(`Delete “${name}” and its results? Requests that name it will fail.`)) return;
    await remove(buildPath`admin/scenarios/${name}`);
    setDraft(formatScenarioTitle(name), null);
    location.hash = buildFragment("scenarios");
  });
  const actions = saved
    ? h("div.inline", choice, h("button.button", { onclick }, "Delete"))
    : renderBadge("warning", "not saved yet");
  const usage = [
    "Ask for a list with ",
    h("code", `scenario=${encodeURIComponent(name)}`),
    ", and send its ",
    h("code", "list_id"),
    " with each click.",
  ];
  return [renderPageHeader(name, usage, actions), content];
}
