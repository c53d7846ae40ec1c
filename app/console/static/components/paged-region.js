// A region with cursor pagination.

import { h } from "../dom.js";
import { createRegion, IDLE_POLL_MS } from "../region.js";
import { getParameter, setParameters } from "../url-state.js";

/**
 * `loadPage(cursor)` gives {items, next_cursor}, and `name` is the URL parameter of the cursors.
 * The region gains `restart()`, for a new query.
 */
export function createPagedRegion(name, loadPage, render) {
  const goToPage = (cursors) => {
    setParameters({ [name]: cursors });
    return element.reload();
  };
  const renderPageButton = (label, cursors) => {
    const onclick = async () => {
      await goToPage(cursors);
      element.closest(".card")?.scrollIntoView();
    };
    return h("button.button", { disabled: !cursors, onclick }, label);
  };
  const element = createRegion(
    async () => {
      const cursors = getParameter(name, []);
      return { cursors, page: await loadPage(cursors.at(-1) ?? null) };
    },
    ({ cursors, page }) => {
      const previous = cursors.length > 0 && cursors.slice(0, -1);
      const next = page.next_cursor !== null && [...cursors, page.next_cursor];
      const pageLabel = h("span.muted", `Page ${cursors.length + 1}`);
      const pager =
        (previous || next) &&
        h(
          "div.pager",
          pageLabel,
          renderPageButton("Previous", previous),
          renderPageButton("Next", next),
        );
      return [render(page.items), pager];
    },
    ({ page }) => page.items.length === 0 && IDLE_POLL_MS,
  );
  return Object.assign(element, { restart: () => goToPage([]) });
}
