// The sign-in form for the admin key.

import { get, session } from "../api.js";
import { renderBrand } from "../components/layout.js";
import { renderError } from "../components/notices.js";
import { h, setChildren } from "../dom.js";

const MESSAGE_BY_STATUS = {
  401: "That key is not one of this service's.",
  403: "That key lacks the admin role, which the console needs.",
};

export function renderSignInPage(onSignedIn) {
  // The field has no name, so no form submission could ever put the key in a URL.
  const key = h("input", {
    type: "password",
    autocomplete: "current-password",
    required: true,
  });
  const outcome = h("div.stack");

  async function onsubmit(event) {
    event.preventDefault();
    session.setKey(key.value.trim());
    try {
      await get("admin/scale");
    } catch (error) {
      session.removeKey();
      setChildren(
        outcome,
        renderError({ message: MESSAGE_BY_STATUS[error.status] ?? error.message }),
      );
      key.select();
      return;
    }
    onSignedIn();
  }

  document.title = "Sign in · cimf";
  const hint = h(
    "p.summary",
    "The value of ",
    h("code", "CIMF_ADMIN_KEY"),
    ". It is kept until this tab closes.",
  );
  const fields = [
    h("label", "Admin key", key),
    hint,
    outcome,
    h("button.button.primary", "Sign in"),
  ];
  return h(
    "main.sign-in",
    h("form.card", { onsubmit }, renderBrand(), h("h1", "Sign in to the console"), fields),
  );
}
