// Buttons and forms that change something. Each runs once, and shows its result in a toast.

import { h, setChildren } from "../dom.js";
import { capitalizeText } from "../format.js";
import { createIcon } from "./icons.js";
import { renderNotice } from "./notices.js";

const DISPLAY_MS = { good: 4000, bad: 15_000 };

/** A toast overlays the page until the next input, or its timeout. */
export const toastContainer = h("div.outcome");
addEventListener("input", () => setChildren(toastContainer));

export function showToast(tone, text, action = undefined) {
  const dismiss = () => message.remove();
  const close = h("button", { "aria-label": "Dismiss", onclick: dismiss }, createIcon("close"));
  const message = renderNotice(tone, text, [action, close]);
  setChildren(toastContainer, message);
  setTimeout(dismiss, DISPLAY_MS[tone]);
}

/**
 * A click or submit handler that ignores events while `action` runs. `description` completes "Could
 * not…". A failure is announced, or else written into the element `errorElement`.
 */
export function createActionHandler(description, action, errorElement = undefined) {
  let isBusy = false;
  return async (event) => {
    event.preventDefault();
    if (isBusy) return;
    const control = event.submitter ?? event.currentTarget;
    control.ariaDisabled = isBusy = true;
    setChildren(toastContainer);
    try {
      await action();
    } catch (error) {
      if (errorElement) setChildren(errorElement, capitalizeText(error.message));
      else showToast("bad", `Could not ${description}: ${error.message}`);
    }
    control.ariaDisabled = isBusy = false;
  };
}

// The second click of a double click, and a held Enter key, activate no button. This is checked
// for the whole page, because the first activation may have put another button at the same position.
for (const type of ["click", "keydown"]) addEventListener(type, ignoreRepeatedActivation, true);

function ignoreRepeatedActivation(event) {
  const isRepeated = event.detail > 1 || (event.repeat && event.key === "Enter");
  if (!isRepeated || !event.target.closest?.("button")) return;
  event.preventDefault();
  event.stopPropagation();
}
