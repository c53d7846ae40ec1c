// @ts-check
// A filter's clauses in words, as chips.

import { createRemoveButton } from "../components/chip.js";
import { h } from "../dom.js";
import { FIELD_LABELS } from "../forms/field-labels.js";

/** @import { Clause } from "./clauses.js" */

export const REFERENCE_LABELS = {
  $user: "the user's",
  $item: "the source item's",
  $top: "the user's top",
};
export const CENTER_LABELS = { $user: "the user", $item: "the source item" };
/** @type {Record<string, string>} */
const TEST_LABELS = { ...FIELD_LABELS, exists: "is set", absent: "is missing" };
/** @type {Record<string, string>} */
const DATE_TEST_LABELS = { gte: "from", lte: "until", gt: "after", lt: "before" };
/** @type {Record<string, string[]>} The verb and the conjunction for several values. */
const LIST_WORDS = { in: ["is either", "or"], not_in: ["is neither", "nor"], all: ["has", "and"] };
const MAX_SHOWN_VALUES = 30;

/**
 * @param {string} test
 * @param {boolean} isDate
 */
export function formatTest(test, isDate) {
  return (isDate && DATE_TEST_LABELS[test]) || TEST_LABELS[test];
}

/** @param {{center: keyof typeof CENTER_LABELS | unknown[]}} circle */
export function formatCenter({ center }) {
  return Array.isArray(center) ? center.map(formatOperand).join(", ") : CENTER_LABELS[center];
}

/**
 * @param {Clause[]} clauses
 * @param {(clauses: Clause[]) => void} [onChange] If given, each value has a remove button.
 * @returns {HTMLElement[]}
 */
export function renderClauses(clauses, onChange) {
  return clauses.map((clause, index) => {
    /** @param {Clause[]} replacements */
    const replace = (replacements) => onChange?.(clauses.toSpliced(index, 1, ...replacements));
    const render = clause.test || clause.name === "$near" ? renderCondition : renderGroup;
    return render(clause, onChange && replace);
  });
}

/**
 * @param {Clause} clause
 * @param {(replacements: Clause[]) => void} [replace]
 */
function renderGroup({ name, operand: branches }, replace) {
  /** @type {(branch: Clause[], index: number) => unknown} */
  const renderBranch = (branch, index) => {
    /** @param {Clause[]} changed */
    const onChange = (changed) => {
      const operand = branches.toSpliced(index, 1, ...(changed.length ? [changed] : []));
      const isGroup = operand.length > (name === "$or" ? 1 : 0);
      replace?.(isGroup ? [{ name, operand }] : operand.flat());
    };
    const chips = renderClauses(branch, replace && onChange);
    return [
      (index > 0 || name === "$not") && h("strong", name.slice(1)),
      chips.length > 1 ? h("span.chips.group", chips) : (chips[0] ?? "any item"),
    ];
  };
  return h("span.chips.group", branches.length ? branches.map(renderBranch) : "no item");
}

/**
 * @param {Clause} clause
 * @param {(replacements: Clause[]) => void} [replace]
 */
function renderCondition(clause, replace) {
  const { name, test = "", operand } = clause;
  /** @type {(prefix: string, text: string, label: string, rest?: Clause[]) => unknown} */
  const renderPart = (prefix, text, label, rest = []) => [
    h("span", h("span.muted", prefix), text),
    replace && createRemoveButton(`${label} ${text}`, () => replace(rest)),
  ];
  /** @type {(label: string, text: string) => HTMLElement} */
  const renderSingle = (label, text) => h("span.chip", renderPart(`${label} `, text, label));
  if (name === "$near")
    return renderSingle(`within ${formatOperand(operand.km)} km of`, formatCenter(operand));
  if (test === "exists") return renderSingle(name, TEST_LABELS[operand ? "exists" : "absent"]);

  const label = `${name} ${formatTest(test, typeof operand === "string")}`;
  const values = [operand].flat();
  if (values.length < 2)
    return renderSingle(label, formatOperand(values[0] ?? "none of an empty list"));
  const [verb, conjunction] = LIST_WORDS[test];
  const parts = values.slice(0, MAX_SHOWN_VALUES).map((value, index) => {
    const prefix = index ? ` ${conjunction} ` : `${name} ${verb} `;
    const rest = [{ ...clause, operand: values.toSpliced(index, 1) }];
    return renderPart(prefix, formatOperand(value), label, rest);
  });
  const hiddenCount = values.length - parts.length;
  return h("span.chip", parts, hiddenCount > 0 && h("span", `${conjunction} ${hiddenCount} more`));
}

/** @param {any} operand A value or a reference. */
function formatOperand(operand) {
  const reference = Object.entries(REFERENCE_LABELS).find(([source]) => operand[source]);
  if (!reference) return String(operand);
  const [source, label] = reference;
  return `${label} ${operand[source]}${operand.times === undefined ? "" : ` × ${operand.times}`}`;
}
