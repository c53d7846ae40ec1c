// @ts-check
// Programs that send an event to this service and read a list from it.

/**
 * @typedef {object} Target
 * @property {string} url The service's URL, with no slash at the end.
 * @property {boolean} needsKey
 * @property {string} itemId
 * @property {string} scenario A public one, for the browser.
 */

const USER_ID = "test-user";

/** Also valid in Python. `<` is escaped, so that the text can stand inside a <script>. */
const quote = (/** @type {string} */ text) => JSON.stringify(text).replaceAll("<", "\\u003c");
const quoteForShell = (/** @type {string} */ text) => `'${text.replaceAll("'", "'\\''")}'`;

/** @param {Target} target */
export function buildCurlSnippet({ url, needsKey, itemId }) {
  const event = JSON.stringify({ user_id: USER_ID, item_id: itemId, type: "view" });
  const key = needsKey ? ' \\\n  -H "Authorization: Bearer $CIMF_KEY"' : "";
  return `\
curl ${quoteForShell(`${url}/events`)}${key} \\
  -H 'Content-Type: application/json' \\
  -d ${quoteForShell(event)}

curl ${quoteForShell(`${url}/users/${USER_ID}/recommendations?n=5`)}${key}`;
}

/** @param {Target} target */
export function buildPythonSnippet({ url, needsKey, itemId }) {
  return `\
${needsKey ? "import os\n\n" : ""}from cimf_client import Client

with Client(${quote(url)}${needsKey ? ', key=os.environ["CIMF_KEY"]' : ""}) as cimf:
    cimf.add_events([{"user_id": "${USER_ID}", "item_id": ${quote(itemId)}, "type": "view"}])
    print(cimf.recommend(user_id="${USER_ID}", n=5)["items"])`;
}

/** @param {Target} target */
export function buildNodeSnippet({ url, needsKey, itemId }) {
  return `\
import { Client } from "cimf-client";

const cimf = new Client({ url: ${quote(url)}${needsKey ? ", key: process.env.CIMF_KEY" : ""} });
await cimf.addEvents([{ user_id: "${USER_ID}", item_id: ${quote(itemId)}, type: "view" }]);
const list = await cimf.recommend({ user_id: "${USER_ID}", n: 5 });
console.log(list.items);`;
}

/** @param {Target} target */
export function buildBrowserSnippet({ url, scenario }) {
  return `\
import { BrowserClient } from "cimf-client";

const cimf = new BrowserClient({ url: ${quote(url)} });
const list = await cimf.recommend({ scenario: ${quote(scenario)} });
for (const entry of list.items) {
  const button = document.createElement("button");
  button.textContent = entry.title ?? entry.item_id;
  document.body.append(button);
  cimf.trackEntry(button, list, entry); // reports its impression and its clicks
}`;
}

/** @param {Target} target */
export function buildSegmentSnippet({ url, needsKey, itemId }) {
  const { origin, pathname } = new URL(`${url}/segment/v1/batch`); // `host` may have no path
  return `\
import { Analytics } from "@segment/analytics-node";

const analytics = new Analytics({
  host: ${quote(origin)},
  path: ${quote(pathname)},
  writeKey: ${needsKey ? "process.env.CIMF_KEY" : '"unused"'},
});
analytics.track({
  userId: "${USER_ID}",
  event: "Product Viewed",
  properties: { product_id: ${quote(itemId)} },
});
await analytics.closeAndFlush();`;
}
