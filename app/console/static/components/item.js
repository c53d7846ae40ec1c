// An item's link, picture and attribute tags.

import { buildPath, catchNotFound, get } from "../api.js";
import { h, setChildren } from "../dom.js";
import { formatValues } from "../format.js";
import { buildFragment } from "../url-state.js";
import { renderBadge } from "./notices.js";

const MAX_TAGS = 5;
const IMAGE_NAME = /image|img|picture|photo|thumb|poster|cover|artwork/i;
const IMAGE_PATH = /\.(avif|gif|jpe?g|png|svg|webp)([?#]|$)/i;
const graphemes = new Intl.Segmenter();

/** Takes an item, or anything that names one by `item_id`. */
export function getItemName(item) {
  return item.title?.trim() || getItemId(item);
}

export function renderItemLink(item) {
  const name = getItemName(item);
  return h("a.name", { href: buildFragment("items", { id: getItemId(item) }), title: name }, name);
}

/** The item's picture, over its initial on a colour hashed from its id. */
export function renderCover(item) {
  const hue = [...getItemId(item)].reduce(
    (sum, letter) => ((sum + letter.codePointAt(0)) * 137) % 360,
    0,
  );
  const initial = graphemes.segment(getItemName(item)).containing(0).segment.toUpperCase();
  const attributes = { style: { "--hue": hue }, "aria-hidden": "true" };
  return h("span.cover", attributes, initial, createPicture(item));
}

/** Returns null if no attribute holds an image's URL. One that fails to load removes itself. */
export function createPicture({ attributes = {} }) {
  const [src] = Object.entries(attributes).flatMap(([name, values]) =>
    [values].flat().filter((value) => isImageUrl(name, value)),
  );
  const onerror = ({ target }) => target.remove();
  const options = { referrerpolicy: "no-referrer", loading: "lazy", alt: "", onerror };
  return src ? h("img.picture", { ...options, src }) : null;
}

function isImageUrl(name, value) {
  return /^https?:\/\//i.test(value) && (IMAGE_NAME.test(name) || IMAGE_PATH.test(value));
}

/** The shortest values, and a count of the rest. */
export function renderAttributeTags(attributes) {
  const all = Object.entries(attributes)
    .map(([name, value]) => ({ name, text: formatValues(value) }))
    .filter(({ name, text }) => text && !isImageUrl(name, text))
    .map(({ name, text }) => ({
      name,
      text: isSelfDescribing(text) ? text : `${name} ${text}`,
      full: `${name}: ${text}`,
    }))
    .sort((a, b) => a.text.length - b.text.length);
  const tags = all.slice(0, MAX_TAGS).map(({ full, text }) => h("span.tag", { title: full }, text));
  const rest = all.slice(MAX_TAGS).map(({ name }) => name);
  const more = rest.length > 0 && h("span.tag", { title: rest.join(", ") }, `+${rest.length} more`);
  return tags.length > 0 && h("div.tags", tags, more);
}

export function renderHiddenBadge({ hidden }) {
  return hidden && renderBadge("warning", "hidden from lists");
}

/** A link to an item of which only the id is known. It then loads the title, or shows a 404. */
export function renderItemById(id) {
  const element = h("span.title", renderItemLink({ id }));
  const show = (item) =>
    setChildren(
      element,
      item
        ? [renderItemLink(item), renderHiddenBadge(item)]
        : [id, renderBadge("warning", "no such item")],
    );
  const load = async () => get(buildPath`items/${id}`);
  load()
    .catch(catchNotFound)
    .then(show, () => {}); // after an error, the id stays
  return element;
}

/** A bare 2.55 or "true" says nothing without its attribute's name. */
function isSelfDescribing(text) {
  return /\p{L}/u.test(text) && text !== "true" && text !== "false";
}

function getItemId(item) {
  return item.item_id ?? item.id;
}
