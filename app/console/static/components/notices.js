// Notices, badges and empty states. A tone is neutral, info, good, warning or bad.

import { h } from "../dom.js";
import { capitalizeText, formatPercent } from "../format.js";

export function renderNotice(tone, text, action) {
  return h(
    `div.notice.${tone}`,
    { role: tone === "bad" ? "alert" : "status" },
    h("div", text),
    action,
  );
}

export function renderError(error, retry) {
  const retryButton =
    retry && h("button.button", { type: "button", onclick: () => retry() }, "Try again");
  return renderNotice("bad", capitalizeText(error.message), retryButton);
}

export function renderEmptyState(title, hint) {
  return h("div.empty", h("strong", title), hint && h("p", hint));
}

export function renderBadge(tone, text) {
  return h(`span.badge.${tone}`, text);
}

/** A bar with `update(label, share)`. A null share makes it indeterminate. */
export function createProgressBar(name) {
  const label = h("span");
  const figure = h("span.muted", { "aria-hidden": "true" }); // the bar says the same, less often
  const bar = h("progress", { "aria-label": name });
  const element = h("div.progress", h("div", label, figure), bar);
  element.update = (text, share) => {
    label.textContent = text;
    figure.textContent = share === null ? "" : formatPercent(share);
    if (share === null) bar.removeAttribute("value");
    else bar.value = share;
    return element;
  };
  return element;
}
