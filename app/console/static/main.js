// Starts the console: prompts for the key if one is required, then routes by the URL fragment.

import { get, session } from "./api.js";
import { toastContainer } from "./components/actions.js";
import { createIcon } from "./components/icons.js";
import { renderBrand, renderPageHeader } from "./components/layout.js";
import { h, setChildren } from "./dom.js";
import { discardAllDrafts, draftEvents, listDrafts } from "./forms/drafts.js";
import { renderConnectPage } from "./pages/connect.js";
import { renderItemsPage } from "./pages/items.js";
import { renderOverviewPage } from "./pages/overview.js";
import { renderPagePreview } from "./pages/page-preview.js";
import { renderPlaygroundPage } from "./pages/playground.js";
import { renderScenariosPage } from "./pages/scenarios.js";
import { renderSettingsPage } from "./pages/settings.js";
import { renderSignInPage } from "./pages/sign-in.js";
import { renderTrainingPage } from "./pages/training.js";
import { renderUsersPage } from "./pages/users.js";
import { waitForRegions } from "./region.js";
import { buildFragment, parseFragment } from "./url-state.js";

const SECTIONS = new Map([
  ["overview", { title: "Overview", page: renderOverviewPage }],
  ["users", { title: "Users", page: renderUsersPage }],
  ["items", { title: "Items", page: renderItemsPage }],
  ["playground", { title: "Playground", page: renderPlaygroundPage }],
  ["scenarios", { title: "Scenarios", page: renderScenariosPage }],
  ["pages", { title: "Pages", page: renderPagePreview }],
  ["training", { title: "Training", page: renderTrainingPage }],
  ["settings", { title: "Settings", page: renderSettingsPage }],
  ["connect", { title: "Connect", page: renderConnectPage }],
]);
const NOT_FOUND = {
  title: "No such page",
  page: () => renderPageHeader("No such page", "Choose one from the menu."),
};

const main = h("main", { tabindex: -1 });
const menu = h("nav", { "aria-label": "Sections" });

async function showPage() {
  if (!main.isConnected) return;
  const { section } = parseFragment();
  const { title, page } = SECTIONS.get(section) ?? NOT_FOUND;
  const scrollTop = history.state?.scrollTop;
  document.title = `${title} · cimf`;
  const renderLink = ([name, { title }]) =>
    h(
      "a",
      { href: buildFragment(name), "aria-current": name === section && "page" },
      createIcon(name),
      title,
    );
  setChildren(menu, [...SECTIONS].map(renderLink));
  markUnsavedSections();
  setChildren(toastContainer);
  const content = setChildren(main, page()).firstChild;
  scrollTo(0, 0);
  // The browser would restore the scroll position before the content has loaded.
  await waitForRegions();
  if (scrollTop && content.isConnected) scrollTo(0, scrollTop);
}

function markUnsavedSections() {
  for (const link of menu.children) {
    const hasDraft = listDrafts().some(({ fragment }) => fragment.startsWith(link.hash));
    link.classList.toggle("unsaved", hasDraft);
    link.title = hasDraft ? "Has unsaved changes" : "";
  }
}

function showConsole() {
  const extras = h(
    "div.extras",
    h("a", { href: "docs", target: "_blank" }, createIcon("code"), "API docs"),
    session.hasKey() && h("button", { onclick: signOut }, createIcon("leave"), "Sign out"),
  );
  setChildren(
    document.body,
    h("div.shell", h("header.sidebar", renderBrand(), menu, extras), main),
    toastContainer,
  );
  showPage();
}

function showSignIn() {
  session.removeKey();
  if (document.querySelector(".sign-in")) return;
  clearPage();
  setChildren(document.body, renderSignInPage(showConsole)).querySelector("input").focus();
}

function signOut() {
  if (!session.dispatchEvent(new Event("beforesignout", { cancelable: true }))) return;
  discardAllDrafts();
  showSignIn();
}

/** Removes all data from the page, so that seeing it again needs authorization. */
function clearPage() {
  session.dispatchEvent(new Event("signout"));
  for (const element of [main, toastContainer, document.body]) setChildren(element);
}

/** Any error other than a 401 is shown by the page itself. */
function startConsole() {
  get("admin/scale").then(showConsole, (error) => error.status === 401 || showConsole());
}

history.scrollRestoration = "manual";
draftEvents.addEventListener("change", markUnsavedSections);
session.addEventListener("unauthorized", showSignIn);
// A link can be followed before the scrolling has ended.
for (const type of ["scrollend", "click"]) {
  addEventListener(type, () => history.replaceState({ scrollTop: scrollY }, ""), true);
}
addEventListener("hashchange", () => {
  showPage();
  main.focus({ preventScroll: true });
});
// The back/forward cache keeps a page as it was left, even if the tab signs out meanwhile. In
// Firefox it keeps its own copy of the key too, so a restored page must sign in again.
addEventListener("pagehide", clearPage);
addEventListener("pageshow", ({ persisted }) => {
  if (!persisted) return;
  session.removeKey();
  startConsole();
});
startConsole();
