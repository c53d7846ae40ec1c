// The HTTP client. The key is kept in session storage, and sent only in a header.

import { formatCause, isRequestCause } from "./forms/field-labels.js";

const STORAGE_KEY = "cimf-admin-key";

/** Dispatches "unauthorized" on a 401, "beforesignout" (cancelable) and "signout". */
export const session = Object.assign(new EventTarget(), {
  hasKey: () => sessionStorage.getItem(STORAGE_KEY) !== null,
  setKey: (key) => sessionStorage.setItem(STORAGE_KEY, key),
  removeKey: () => sessionStorage.removeItem(STORAGE_KEY),
});

/** An error response, from its problem document. Status 0 means that there was no response. */
export class Problem extends Error {
  constructor({ status = 0, type, detail = "the service cannot be reached", errors = [] } = {}) {
    const isInvalidRequest = errors.length > 0 && errors.every(isRequestCause);
    super(isInvalidRequest ? errors.map((cause) => formatCause(cause)).join(" ") : detail);
    this.status = status;
    this.type = type;
    this.errors = errors;
  }
}

/** buildPath`users/${id}` keeps each value within one segment. */
export function buildPath(strings, ...values) {
  if (values.some((value) => value === "." || value === "..")) {
    throw new Problem({ detail: "a browser cannot request an id that is only one or two dots" });
  }
  return String.raw(strings, ...values.map(encodeURIComponent));
}

export async function get(route, query = {}) {
  const pairs = Object.entries(query).filter(([, value]) => value !== null && value !== "");
  return (await getVersion(pairs.length ? `${route}?${new URLSearchParams(pairs)}` : route)).value;
}

export const [post, put, remove] = ["POST", "PUT", "DELETE"].map(
  (method) =>
    async (route, body, headers = {}) =>
      (await sendRequest(method, route, body, headers)).value,
);

/** These two resolve with the body as `value`, and with its `etag`. */
export const getVersion = (route) => sendRequest("GET", route);
export const putVersion = (route, body, headers) => sendRequest("PUT", route, body, headers);

/** For `catch`: returns null for a 404, and rethrows any other error. */
export function catchNotFound(error) {
  if (error.status !== 404) throw error;
  return null;
}

/** Imports `files` as one set. Unlike fetch, XMLHttpRequest reports upload progress. */
export function uploadFiles(files, query, { onProgress, signal }) {
  return new Promise((resolve, reject) => {
    const request = new XMLHttpRequest();
    const parseLastEvent = () => JSON.parse(request.responseText.split("\n").at(-2) ?? "{}");
    request.open("POST", `admin/import?${new URLSearchParams(query)}`);
    const headers = { Accept: "application/x-ndjson", ...getAuthorizationHeaders() };
    for (const header of Object.entries(headers)) request.setRequestHeader(...header);
    request.upload.onprogress = ({ loaded, total }) =>
      onProgress({ stage: "sending", done: total ? loaded / total : 0 });
    request.onprogress = () => {
      const { progress, ...counts } = request.status === 200 && parseLastEvent();
      if (progress) onProgress({ ...progress, ...counts });
    };
    request.onload = () => {
      if (request.status !== 200)
        return reject(createProblem(request.status, request.responseText));
      const { report, problem } = parseLastEvent();
      return report ? resolve(report) : reject(new Problem(problem));
    };
    request.onerror = () =>
      reject(
        new Problem({
          detail: "the connection was lost, or a file has changed since it was chosen",
        }),
      );
    request.onabort = () => reject(signal.reason);
    signal.addEventListener("abort", () => request.abort());
    const form = new FormData();
    for (const file of files) form.append("files", file);
    request.send(form);
  });
}

async function sendRequest(method, route, body, headers) {
  let response, text;
  try {
    response = await fetch(route, {
      method,
      body: JSON.stringify(body),
      cache: "no-store", // or Back could show a response from before signing out
      headers: { "Content-Type": "application/json", ...headers, ...getAuthorizationHeaders() },
    });
    text = await response.text();
  } catch {
    throw new Problem();
  }
  if (!response.ok) throw createProblem(response.status, text);
  // A proxy that compresses the body marks its ETag as weak, and If-Match needs a strong one.
  const etag = response.headers.get("ETag")?.replace(/^W\//, "") ?? null;
  return { value: text ? JSON.parse(text, reviveLongInteger) : null, etag };
}

function createProblem(status, text) {
  if (status === 401) session.dispatchEvent(new Event("unauthorized"));
  try {
    return new Problem({ ...JSON.parse(text), status });
  } catch {
    return new Problem({ status, detail: `the response was an HTTP ${status}` }); // a proxy's own page
  }
}

function getAuthorizationHeaders() {
  if (!session.hasKey()) return {};
  // A header holds bytes, and the service reads them as UTF-8.
  const bytes = new TextEncoder().encode(sessionStorage.getItem(STORAGE_KEY));
  return { Authorization: `Bearer ${String.fromCharCode(...bytes)}` };
}

/** An attribute may be a 64-bit integer, which a JavaScript number would round. */
function reviveLongInteger(_name, value, context) {
  return Number.isInteger(value) && !Number.isSafeInteger(value)
    ? (context?.source ?? value)
    : value;
}
