// A part of a page that is loaded from the service. After an error, it polls until a load succeeds.

import { renderError } from "./components/notices.js";
import { h, setChildren } from "./dom.js";

export const IDLE_POLL_MS = 3000;

const pendingLoads = new Set();

/**
 * Returns an element with a `reload()` method. Of overlapping loads, only the last is shown.
 * `getPollInterval(data)` gives the milliseconds until the next load, or a falsy value.
 * @param {(data: any) => number | false | null} getPollInterval
 */
export function createRegion(load, render, getPollInterval = () => null) {
  const element = h("div.region", h("div.skeleton", { role: "status", "aria-label": "Loading" }));
  let latestAttempt, renderedState, timer;

  async function update(inBackground) {
    const attempt = Symbol();
    latestAttempt = attempt;
    clearTimeout(timer);
    if (!inBackground) element.ariaBusy = "true";
    const show = (state, content, delayMs) => {
      if (attempt !== latestAttempt) return;
      element.ariaBusy = null;
      // A poll with unchanged data does not render, so that focus, selection and scrolling survive.
      if (!inBackground || state !== renderedState) replaceKeepingFocus(element, content());
      renderedState = state;
      if (delayMs) schedulePoll(delayMs);
    };
    try {
      const data = await load();
      show(JSON.stringify(data), () => render(data), getPollInterval(data));
    } catch (error) {
      show(String(error), () => renderError(error, element.reload), IDLE_POLL_MS);
    }
  }

  function schedulePoll(delayMs) {
    const poll = () =>
      element.isConnected && (document.hidden ? schedulePoll(delayMs) : update(true));
    timer = setTimeout(poll, delayMs);
  }

  element.reload = ({ inBackground = false } = {}) => {
    const loading = update(inBackground).finally(() => pendingLoads.delete(loading));
    pendingLoads.add(loading);
    return loading;
  };
  element.reload();
  return element;
}

/** Resolves once every region has loaded, those within others included. */
export async function waitForRegions() {
  while (pendingLoads.size) await Promise.all(pendingLoads);
}

/** If the focused control is replaced, keyboard navigation resumes from `element`. */
export function replaceKeepingFocus(element, content) {
  const focused = element.contains(document.activeElement) && document.activeElement;
  setChildren(element, content);
  if (!focused) return;
  element.tabIndex = -1;
  (focused.isConnected ? focused : element).focus({ preventScroll: true });
}
