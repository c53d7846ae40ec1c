// The view state is kept in the URL fragment, as in #/users?id=AC%2FDC, so that it survives a
// reload or Back, and can be shared. The service never receives it.

/** Text is written as it is, and other values as JSON. Empty ones are left out. */
export function buildFragment(section, parameters = {}) {
  const pairs = Object.entries(parameters)
    .filter(([, value]) => !isEmpty(value))
    .map(([name, value]) => [name, typeof value === "string" ? value : JSON.stringify(value)]);
  const query = String(new URLSearchParams(pairs));
  return `#/${section}${query && "?"}${query}`;
}

export function parseFragment() {
  const [, section, query] = location.hash.match(/^#?\/?([^?]*)\??(.*)$/s);
  return { section: section || "overview", parameters: new URLSearchParams(query) };
}

/** Returns the parameter, or `defaultValue` if it is absent, truncated or of another type. */
export function getParameter(name, /** @type {any} */ defaultValue = "") {
  const text = parseFragment().parameters.get(name);
  if (text === null || typeof defaultValue === "string") return text ?? defaultValue;
  try {
    const value = JSON.parse(text);
    return Object.getPrototypeOf(value) === Object.getPrototypeOf(defaultValue)
      ? value
      : defaultValue;
  } catch {
    return defaultValue;
  }
}

/** One of the keys of `choices`: the URL's, or else the first. */
export function getChoiceParameter(name, choices) {
  return Object.hasOwn(choices, getParameter(name)) ? getParameter(name) : Object.keys(choices)[0];
}

/** Replaces the history entry, so that Back leaves the page and does not undo each change. */
export function setParameters(changes) {
  const { section, parameters } = parseFragment();
  const fragment = buildFragment(section, { ...Object.fromEntries(parameters), ...changes });
  history.replaceState(history.state, "", fragment);
}

export function isEmpty(value) {
  if (value === null || value === undefined) return true;
  return typeof value === "object" ? Object.keys(value).length === 0 : value === "";
}

/** The settings with these changes. An empty change removes its setting, and only that one. */
export function applyChanges(settings, changes) {
  const isKept = ([name, value]) => !isEmpty(value) || !Object.hasOwn(changes, name);
  const entries = Object.entries({ ...settings, ...changes }).filter(isKept);
  return Object.fromEntries(entries);
}
