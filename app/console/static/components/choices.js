// Radio groups, tabs and selects. The choices are an object of labels by value.

import { h, setChildren } from "../dom.js";
import { getChoiceParameter, setParameters } from "../url-state.js";

export function createRadioGroup(name, labels, selected, onChoice) {
  const renderChoice = ([value, label]) => {
    const onchange = () => onChoice(value);
    return h(
      "label",
      h("input", { type: "radio", name, checked: value === selected, onchange }),
      label,
    );
  };
  const choices = Object.entries(labels).map(renderChoice);
  return h("div.switcher", { role: "radiogroup", "aria-label": name }, choices);
}

/** A radio group whose choice is kept in the URL as `key`. It calls `show` at once, too. */
export function createTabs(key, name, labels, show) {
  const selected = getChoiceParameter(key, labels);
  show(selected);
  const onChoice = (value) => {
    setParameters({ [key]: value });
    show(value);
  };
  return Object.keys(labels).length > 1 && createRadioGroup(name, labels, selected, onChoice);
}

/** Two panes side by side. Where there is room for only one, the user chooses which. */
export function createSplitPanes(main, aside, labels) {
  const panes = h("div.with-aside", main, aside);
  const choice = createTabs("pane", "Part", labels, (pane) => (panes.dataset.pane = pane));
  return [h("div.pane-choice", choice), panes];
}

/**
 * A <select>, from pairs of a value and its label. Its `setOptions(pairs, selected)` replaces them.
 */
export function createSelect(attributes, pairs = [], selected = null) {
  const element = h("select", attributes);
  element.setOptions = (pairs, selected) =>
    setChildren(
      element,
      pairs.map(([value, label]) => h("option", { value, selected: value === selected }, label)),
    );
  return element.setOptions(pairs, selected);
}
