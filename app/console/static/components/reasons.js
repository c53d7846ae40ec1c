// An entry's explanation: its positive and negative contributions.

import { h } from "../dom.js";
import { formatNumber, formatValues } from "../format.js";
import { renderInteractionBadge } from "./events.js";
import { renderItemLink } from "./item.js";

const KINDS = {
  taste: "Taste",
  seen_just_now: "Seen just now",
  seen_before: "Seen before",
  bought_before: "Had it before",
  bought_together: "Chosen together",
  attributes: "Details",
  interests: "Their interests",
  people_like_you: "People like them",
  trending: "Trending",
  popular: "Popular",
  new: "New arrival",
  click_rate: "Click rate",
  exploration: "Exploration",
  already_shown: "Already shown",
  predicted_rating: "Likely rating",
  chosen_together: "Chosen by the same people",
  rated_alike: "Rated alike",
  other: "Other",
};
const MAX_SHOWN = 3;
const MIN_SHARE = 0.01;

export function renderReasons(explanation) {
  const { reasons: kinds = [], against, people } = explanation;
  const commonUsers =
    people > 0
      ? [
          h(
            "li",
            `${formatNumber(people)} ${people === 1 ? "person" : "people"} who chose commonUsers`,
          ),
        ]
      : [];
  const lines = [
    renderCauseList("Because of", [...commonUsers, ...renderCauses(explanation)]),
    renderCauseList("Despite", renderCauses(against ?? {})),
  ].filter(Boolean);
  return (
    (kinds.length > 0 || lines.length > 0) &&
    h("div.reasons", kinds.length > 0 && renderShares(kinds), lines)
  );
}

/** The positive contributions to the entry's score, by kind. */
function renderShares(kinds) {
  const parts = computePercentages(kinds);
  const renderSegment = ({ kind, percentage }) =>
    h("span", { "data-kind": kind, style: { flex: percentage } });
  const renderLabel = ({ kind, percentage }) =>
    h("li", { "data-kind": kind }, KINDS[kind] ?? kind, " ", h("span.figure", `${percentage}%`));
  return h(
    "div.mix",
    h("div", { "aria-hidden": "true" }, parts.map(renderSegment)),
    h("ul.legend", parts.map(renderLabel)),
  );
}

/** The largest few and the rest, rounded so that they still make 100. */
function computePercentages(kinds) {
  const sorted = kinds.toSorted((a, b) => b.share - a.share);
  const rest = sorted.slice(MAX_SHOWN).reduce((sum, { share }) => sum + share, 0);
  const parts =
    sorted.length > MAX_SHOWN + 1
      ? [...sorted.slice(0, MAX_SHOWN), { kind: "other", share: rest }]
      : sorted;
  let [sum, roundedSum] = [0, 0];
  const roundShare = ({ kind, share }) => {
    sum += share;
    const percentage = Math.round(100 * sum) - roundedSum;
    roundedSum += percentage;
    return { kind, percentage };
  };
  return parts.map(roundShare).filter(({ percentage }) => percentage > 0);
}

/** The user's interactions and the item's values that count most. */
function renderCauses({ ratings = [], attributes = [] }) {
  const isSignificant = ({ share }) => share >= MIN_SHARE;
  const interactions = ratings
    .filter(isSignificant)
    .map((entry) => [entry.share, renderInteractionBadge(entry), renderItemLink(entry)]);
  const byName = Map.groupBy(attributes.filter(isSignificant), ({ name }) => name);
  const values = [...byName].map(([name, group]) => [
    group[0].share,
    h("span.muted.attribute", name),
    h("span.name", formatValues(group.slice(0, MAX_SHOWN).flatMap(({ value }) => value ?? []))),
  ]);
  return [...interactions, ...values]
    .sort(([a], [b]) => b - a)
    .slice(0, MAX_SHOWN)
    .map(([, ...label]) => h("li", label));
}

function renderCauseList(title, entries) {
  return (
    entries.length > 0 && h("div.causes", h("h3", title), h("ul", { "aria-label": title }, entries))
  );
}
