// The playground's guest. Its request fields are kept in the URL fragment, and in a draft for when
// the fragment has none.

import { restoreFragment, setDraftParameters } from "../forms/drafts.js";
import { applyChanges, getParameter } from "../url-state.js";

const DRAFT_TITLE = "the playground's guest";

export class Guest {
  #onChange;

  constructor(onChange) {
    restoreFragment(DRAFT_TITLE, ["ratings", "events", "interests"]);
    this.ratings = getParameter("ratings", []);
    this.events = getParameter("events", []);
    this.interests = getParameter("interests", {});
    this.#onChange = onChange;
  }

  getFields() {
    return applyChanges({}, { ...this });
  }

  getPurchasedIds() {
    const bought = this.events.filter(({ type }) => type === "purchase");
    return [...new Set(bought.map(({ item_id: id }) => id))];
  }

  getRating(id) {
    return this.ratings.find(({ item_id: rated }) => rated === id)?.rating;
  }

  hasInterest(name, value) {
    return this.#getInterestValues(name).includes(value);
  }

  setRating(id, rating) {
    const others = this.ratings.filter(({ item_id: rated }) => rated !== id);
    this.#change({ ratings: [...others, { item_id: id, rating }] });
  }

  addEvent(id, type) {
    this.#change({ events: [...this.events, { item_id: id, type }] });
  }

  setInterest(name, value, isSelected) {
    const others = this.#getInterestValues(name).filter((entry) => entry !== value);
    const values = isSelected ? [...others, value] : others;
    this.#change({ interests: applyChanges(this.interests, { [name]: values }) });
  }

  /** Takes one of `ratings` or `events`. */
  removeInteraction(interaction) {
    const omitInteraction = (interactions) => interactions.filter((entry) => entry !== interaction);
    this.#change({ ratings: omitInteraction(this.ratings), events: omitInteraction(this.events) });
  }

  clear() {
    this.#change({ ratings: [], events: [], interests: {} });
  }

  #getInterestValues(name) {
    return Object.hasOwn(this.interests, name) ? [this.interests[name]].flat() : [];
  }

  #change(changes) {
    Object.assign(this, changes);
    setDraftParameters(DRAFT_TITLE, { ...this });
    this.#onChange();
  }
}
