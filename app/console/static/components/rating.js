// The display and input of a rating, on the store's scale.

import { h } from "../dom.js";
import { formatNumber } from "../format.js";
import { createIcon } from "./icons.js";

const MAX_STEPS = 11;
const STARS = "1,2,3,4,5";

export function renderRating(rating, text = formatNumber(rating)) {
  return h("span.rating", createIcon("star"), text);
}

/** The ratings that are offered: whole steps, half steps, or else five across the scale. */
export function computeRatingSteps({ scale: { min, max }, histogram }) {
  const ratings = [min, max, ...histogram.map(({ rating }) => rating)];
  const isValidStep = (step) =>
    (max - min) / step < MAX_STEPS && ratings.every((rating) => rating % step === 0);
  const step = [1, 0.5].find(isValidStep) ?? (max - min) / 4;
  const count = Math.round((max - min) / step);
  return [...Array.from({ length: count }, (_, index) => min + index * step), max];
}

/**
 * `value()` gives the rating that is selected. Each input's `isChecked()` says whether it is that
 * one.
 */
export function createRatingInput({ id, label, steps, value, onRate }) {
  const stars = steps.join() === STARS;
  const renderChoice = (step) => {
    const attributes = { type: "radio", name: `rating of ${id}`, "aria-label": formatNumber(step) };
    const isChecked = () => step === value();
    const input = h("input", { ...attributes, checked: isChecked(), onchange: () => onRate(step) });
    return h(
      "label",
      Object.assign(input, { isChecked }),
      stars ? createIcon("star") : formatNumber(step),
    );
  };
  const group = { role: "radiogroup", "aria-label": `Rate ${label}` };
  return h(stars ? "div.stars" : "div.switcher.steps", group, steps.map(renderChoice));
}
