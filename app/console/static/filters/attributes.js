// @ts-check
// The catalogue's attributes, and the values that they have.

import { get } from "../api.js";
import { formatList } from "../format.js";

/**
 * @typedef {object} Attribute An entry of `GET /attributes`.
 * @property {string} name
 * @property {number} items
 * @property {number} distinct_values
 * @property {{value: string | number, items: number}[]} common_values
 * @property {number | null} min
 * @property {number | null} max
 * @property {string | null} earliest
 */

const MAX_HINT_COUNT = 3;

/**
 * Returns them with the likeliest to filter by first: broad labels, such as genre.
 * @returns {Promise<Attribute[]>}
 */
export async function loadAttributes() {
  /** @param {Attribute} attribute */
  const getItemsPerValue = ({ items, distinct_values: count, min }) =>
    min === null ? items / count : 0;
  /** @type {{items: Attribute[]}} */
  const { items } = await get("attributes");
  return items.sort((a, b) => getItemsPerValue(b) - getItemsPerValue(a));
}

/** @param {Attribute[]} attributes */
export function hasLocations(attributes) {
  return ["latitude", "longitude"].every((key) => attributes.some(({ name }) => name === key));
}

/**
 * Returns the attribute's most common values that contain `search`.
 * @param {string} name
 * @param {string} search
 */
export async function searchValues(name, search) {
  /** @type {{items: Attribute[]}} */
  const { items } = await get("attributes", { name, search });
  return items.flatMap(({ common_values: common }) => common.map(({ value }) => value));
}

/**
 * Returns the value as the catalogue spells it. Throws if no item has it.
 * @param {string} name
 * @param {string} text
 */
export async function findValue(name, text) {
  const values = await searchValues(name, text);
  /** @param {unknown} value */
  const foldCase = (value) => String(value).trim().toLowerCase();
  const match =
    values.find((value) => String(value) === text) ??
    values.find((value) => foldCase(value) === foldCase(text) || value === Number(text));
  if (match !== undefined) return match;
  const hints = formatList(values.slice(0, MAX_HINT_COUNT).map((value) => `“${value}”`));
  throw new Error(`no item has the ${name} “${text}”.${hints && ` Some have ${hints}.`}`);
}
