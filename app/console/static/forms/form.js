// @ts-check
// The editor of one stored resource. Every form that saves gets its draft, its field errors and its
// conflict handling here.

import { Problem, session } from "../api.js";
import { createActionHandler, showToast } from "../components/actions.js";
import { renderNotice } from "../components/notices.js";
import { h, setChildren } from "../dom.js";
import { replaceKeepingFocus } from "../region.js";
import { getDraft, setDraft } from "./drafts.js";
import { findInvalidInputs, markInvalidFields } from "./field-errors.js";
import { formatCause } from "./field-labels.js";

/** @import { Cause } from "./field-labels.js" */

const [PRECONDITION_FAILED, UNPROCESSABLE] = [412, 422];

/**
 * @template Value
 * @typedef {{value: Value, etag: string | null}} Version The ETag is null until it is stored.
 */

/**
 * @template Value
 * @typedef {object} FormOptions
 * @property {string} title Identifies the draft, and completes "Saved…".
 * @property {string} fragment The page that holds the form.
 * @property {string} saveLabel
 * @property {Version<Value>} saved
 * @property {() => Promise<Version<Value>>} load
 * @property {(value: Value, headers: object) => Promise<Version<Value> | null>} save Resolves with
 *   null if the user cancels.
 * @property {() => unknown} render Returns the fields.
 * @property {() => void} [onChange]
 * @property {() => void} [onReplace] Follows a save or a reload, if the form is still shown.
 * @property {(value: Value) => Cause[]} [validate] For what the service cannot see.
 * @property {(path: string) => void} [revealField] Shows a field that is not rendered now.
 * @property {(path: string) => string} [formatField]
 */

/**
 * The latest form of each title. A user can leave a form and reopen it while it is being saved.
 * @type {Map<string, Form<any>>}
 */
const openForms = new Map();
/** The titles that are being saved. Their drafts are kept even if they equal the stored value. */
const savingTitles = new Set();
session.addEventListener("signout", () => openForms.clear());

/** @template Value */
export class Form {
  #options;
  /** @type {string | null} */
  #baseEtag;
  #fields = h("div.stack");
  #message = h("div.stack");
  #status = h("p.summary");
  #discardButton;
  #saveButton;

  /**
   * Call `render()` next.
   * @param {FormOptions<Value>} options
   */
  constructor(options) {
    const { title, saved, saveLabel } = options;
    const draft = getDraft(title);
    openForms.set(title, this);
    this.#options = options;
    this.saved = saved;
    /** @type {Value} */
    this.value = draft ? draft.value : saved.value;
    this.#baseEtag = draft ? (draft.etag ?? null) : saved.etag;
    const onDiscard = () => this.#reset(this.saved);
    const onSave = createActionHandler(`save ${title}`, () => this.#save());
    this.#discardButton = h("button.button", { onclick: onDiscard }, "Discard changes");
    this.#saveButton = h("button.button.primary", { onclick: onSave }, saveLabel);
    const buttons = [this.#discardButton, this.#saveButton];
    const footer = h("footer.saving", this.#message, this.#status, buttons);
    this.element = h("div.stack.form", this.#fields, footer);
    // This is no <form>, because the rows that add a filter or a pin are forms of their own.
    this.#fields.addEventListener("keydown", (/** @type {KeyboardEvent} */ { key, target }) => {
      if (key === "Enter" && target instanceof HTMLInputElement && !target.form)
        this.#saveButton.click();
    });
  }

  get isChanged() {
    return !isEqual(this.value, this.saved.value);
  }

  /**
   * Records an edit. The fields are not rendered again.
   * @param {Value} value
   */
  update(value) {
    this.value = value;
    this.#showErrors([]);
    this.#storeDraft();
  }

  render() {
    replaceKeepingFocus(this.#fields, this.#options.render());
    this.#storeDraft();
  }

  #storeDraft() {
    const { title, fragment, onChange } = this.#options;
    const [{ value, isChanged }, isStored] = [this, this.saved.etag !== null];
    if (!isChanged) this.#baseEtag = this.saved.etag;
    const draft = { value, title, fragment, etag: this.#baseEtag };
    setDraft(title, isChanged || savingTitles.has(title) ? draft : null);
    this.#discardButton.disabled = !isChanged;
    this.#saveButton.disabled = !isChanged && isStored;
    const savedStatus = isChanged ? "Unsaved changes." : "Saved, and in use.";
    setChildren(this.#status, isStored ? savedStatus : "Not in use until it is saved.");
    onChange?.();
  }

  async #save() {
    const { title, save, validate } = this.#options;
    const [sent, etag] = [this.value, this.#baseEtag];
    const causes = [...(validate?.(sent) ?? []), ...findInvalidInputs(this.#fields)];
    if (causes.length) return this.#showErrors(causes);
    savingTitles.add(title);
    try {
      const headers = etag ? { "If-Match": etag } : { "If-None-Match": "*" };
      const saved = await save(sent, headers).finally(() => savingTitles.delete(title));
      if (!saved) return;
      (openForms.get(title) ?? this).#accept(sent, saved);
      showToast("good", `Saved ${title}.`);
    } catch (error) {
      if (!(error instanceof Problem) || !this.element.isConnected) throw error;
      if (error.status === PRECONDITION_FAILED) this.#showConflict();
      else if (error.status === UNPROCESSABLE && error.errors.length)
        this.#showErrors(error.errors);
      else throw error;
    }
  }

  /**
   * An edit that was made during the request stays a draft, which is now based on `saved`.
   * @param {Value} sent
   * @param {Version<Value>} saved
   */
  #accept(sent, saved) {
    const { title, onReplace } = this.#options;
    const draft = getDraft(title);
    const hasLaterEdit = draft && !isEqual(draft.value, sent);
    setDraft(title, hasLaterEdit ? { ...draft, etag: saved.etag } : null);
    if (!this.element.isConnected) return;
    if (!hasLaterEdit) return this.#reset(saved);
    [this.saved, this.#baseEtag] = [saved, saved.etag];
    this.update(this.value);
    onReplace?.();
  }

  /** @param {Version<Value>} saved */
  #reset(saved) {
    const isReplaced = saved !== this.saved;
    [this.saved, this.value] = [saved, saved.value];
    setChildren(this.#message);
    this.render();
    if (isReplaced) this.#options.onReplace?.();
  }

  /** @param {Cause[]} causes */
  #showErrors(causes) {
    const { revealField, formatField } = this.#options;
    if (causes.length) revealField?.(causes[0].field);
    markInvalidFields(this.#fields, causes);
    const lines = causes.map((cause) => h("p", formatCause(cause, formatField)));
    setChildren(
      this.#message,
      lines.length > 0 && renderNotice("bad", [h("strong", "Not saved"), lines]),
    );
  }

  #showConflict() {
    const { title, load } = this.#options;
    const onDiscard = createActionHandler(`load ${title}`, async () => this.#reset(await load()));
    const onOverwrite = createActionHandler(`save ${title}`, async () => {
      this.saved = await load();
      this.#baseEtag = this.saved.etag;
      await this.#save();
    });
    const text = `Not saved: ${title} changed elsewhere after you started editing.`;
    const buttons = h(
      "div.inline",
      h("button.button", { onclick: onDiscard }, "Discard my changes and reload"),
      h("button.button", { onclick: onOverwrite }, "Overwrite with mine"),
    );
    setChildren(this.#message, renderNotice("bad", text, buttons)).scrollIntoView({
      block: "nearest",
    });
  }
}

/**
 * Compares JSON values, ignoring the order of keys.
 * @param {any} a
 * @param {any} b
 * @returns {boolean}
 */
export function isEqual(a, b) {
  if (!a || !b || typeof a !== "object" || typeof b !== "object") return a === b;
  const keys = Object.keys(a);
  return (
    keys.length === Object.keys(b).length &&
    keys.every((key) => Object.hasOwn(b, key) && isEqual(a[key], b[key]))
  );
}
