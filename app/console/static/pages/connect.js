// @ts-check
// How to connect a site to this service, with snippets that run as they are.

import { get, session } from "../api.js";
import { createActionHandler, showToast } from "../components/actions.js";
import { createTabs } from "../components/choices.js";
import { renderCard, renderDefinitions, renderPageHeader } from "../components/layout.js";
import { renderNotice } from "../components/notices.js";
import { renderRelativeTime } from "../components/relative-time.js";
import {
  buildBrowserSnippet,
  buildCurlSnippet,
  buildNodeSnippet,
  buildPythonSnippet,
  buildSegmentSnippet,
} from "../connect/snippets.js";
import { h, setChildren } from "../dom.js";
import { formatNumber } from "../format.js";
import { createRegion, IDLE_POLL_MS } from "../region.js";
import { buildFragment } from "../url-state.js";

const INSTALL_JAVASCRIPT = "make packages && npm install dist/cimf-client-*.tgz";
const CLIENTS = {
  curl: { label: "curl", buildSnippet: buildCurlSnippet, install: null },
  python: {
    label: "Python",
    buildSnippet: buildPythonSnippet,
    install: "pip install ./clients/python",
  },
  node: { label: "Node.js", buildSnippet: buildNodeSnippet, install: INSTALL_JAVASCRIPT },
  browser: { label: "Browser", buildSnippet: buildBrowserSnippet, install: INSTALL_JAVASCRIPT },
  segment: { label: "Segment", buildSnippet: buildSegmentSnippet, install: null },
};

export function renderConnectPage() {
  const load = () => Promise.all([get("items", { limit: 1 }), get("admin/scenarios")]);
  const activity = createRegion(
    () => get("admin/stats"),
    renderActivity,
    () => IDLE_POLL_MS,
  );
  return h(
    "div.stack",
    renderPageHeader(
      "Connect",
      "Send events to this service from your site, and ask it for lists.",
    ),
    h(
      "div.with-aside",
      createRegion(load, renderSnippets),
      renderCard({ title: "Is it arriving?", summary: "This follows each write." }, activity),
    ),
  );
}

/** @param {[{items: {id: string}[]}, {items: {name: string, public: boolean}[]}]} loaded */
function renderSnippets([{ items }, { items: scenarios }]) {
  const publicScenario = scenarios.find((scenario) => scenario.public)?.name;
  const target = {
    url: new URL(".", location.href).href.slice(0, -1),
    needsKey: session.hasKey(),
    itemId: items[0]?.id ?? "test-item",
    scenario: publicScenario ?? "home",
  };
  const content = h("div.stack");
  /** @param {keyof typeof CLIENTS} name */
  const showClient = (name) => {
    const { label, buildSnippet, install } = CLIENTS[name];
    setChildren(
      content,
      install && h("p.summary", "Install the client from a clone of cimf: ", h("code", install)),
      name === "browser" ? renderBrowserSetup(publicScenario) : renderServerSetup(target.needsKey),
      renderCode(`${label} snippet`, buildSnippet(target)),
    );
  };
  const labels = Object.fromEntries(
    Object.entries(CLIENTS).map(([name, { label }]) => [name, label]),
  );
  return renderCard(
    { title: "Snippets", action: createTabs("client", "Client", labels, showClient) },
    content,
  );
}

/** @param {boolean} needsKey */
function renderServerSetup(needsKey) {
  const key = ["Set ", h("code", "CIMF_KEY"), " to the write key, and keep it on your servers. "];
  return h("p", needsKey && key, "The snippet stores one view for a test user.");
}

/** @param {string | undefined} publicScenario */
function renderBrowserSetup(publicScenario) {
  const text = "A page can read only public scenarios, and there is none yet.";
  const link = h(
    "a.button",
    { href: buildFragment("scenarios", { name: "home" }) },
    "Set up “home”",
  );
  return [
    h(
      "p",
      "A page holds no key: the client gets a token for its guest. Start the service with ",
      h("code", "CIMF_GUEST_TOKENS=true"),
      ", and with your site's origin in ",
      h("code", "CIMF_CORS_ORIGINS"),
      ".",
    ),
    !publicScenario && renderNotice("warning", text, link),
  ];
}

/**
 * @param {string} label
 * @param {string} code
 */
function renderCode(label, code) {
  const onclick = createActionHandler("copy it", async () => {
    await navigator.clipboard.writeText(code);
    showToast("good", "Copied.");
  });
  const copy = isSecureContext && h("button.button.small", { onclick }, "Copy");
  return h("div.snippet", copy, h("pre", { role: "group", "aria-label": label }, code));
}

/** @param {{events: number, impressions: number, last_write_at: string | null}} stats */
function renderActivity({ events, impressions, last_write_at: writtenAt }) {
  return renderDefinitions([
    ["Events", formatNumber(events)],
    ["Impressions", formatNumber(impressions)],
    ["Last write", writtenAt ? renderRelativeTime(writtenAt) : "never"],
  ]);
}
