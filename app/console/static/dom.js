// The only way that elements are made. A string child becomes a text node, never markup.

/**
 * h("a.button.primary", {href, onclick, style: {...}}, ...children); the attributes are optional.
 */
export const h = createElementFactory((tag) => document.createElement(tag));
export const svg = createElementFactory((tag) =>
  document.createElementNS("http://www.w3.org/2000/svg", tag),
);

/** Replace an element's children. Arrays are flattened; null, undefined and false are left out. */
export function setChildren(element, ...children) {
  element.replaceChildren(...children.flat(Infinity).filter(isPresent));
  return element;
}

function createElementFactory(create) {
  return (selector, ...children) => {
    const [tag, ...classes] = selector.split(".");
    const element = create(tag);
    if (classes.length) element.classList.add(...classes);
    const attributes = children[0]?.constructor === Object ? children.shift() : {};
    for (const [name, value] of Object.entries(attributes)) applyAttribute(element, name, value);
    return setChildren(element, children);
  };
}

function applyAttribute(element, name, value) {
  if (!isPresent(value)) return;
  if (name.startsWith("on")) element.addEventListener(name.slice(2), value);
  else if (name === "style")
    for (const rule of Object.entries(value)) element.style.setProperty(...rule);
  else element.setAttribute(name, value === true ? "" : value);
}

function isPresent(value) {
  return value !== null && value !== undefined && value !== false;
}
