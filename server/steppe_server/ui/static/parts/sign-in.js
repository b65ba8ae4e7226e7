// The form that takes a token. The token is kept only once the agent has accepted it.

import { read, storeToken } from "../core/api.js";
import { h } from "../core/dom.js";
import { notify } from "./dialog.js";
import { body, callout, card } from "./widgets.js";

export const TOKEN_SELF = "/v1/acl/token/self";

let refusal = ""; // of the last attempt; kept here because the form is redrawn
for (const name of ["steppe:token", "steppe:page"]) addEventListener(name, () => (refusal = ""));

async function signIn(event) {
  event.preventDefault();
  const field = event.target.elements.token;
  const token = field.value.trim();
  try {
    if (!/^[!-~]+$/.test(token)) throw new Error("A token has only letters, digits and signs.");
    const { Name } = await read(TOKEN_SELF, { token });
    notify(Name ? `Signed in as ${Name}.` : "Signed in.");
    storeToken(token);
  } catch (error) {
    refusal = error.message;
    dispatchEvent(new Event("steppe:settings"));
    field.select();
  }
}

export function signInForm(reason) {
  const field = { type: "password", name: "token", required: true, autocomplete: "off" };
  return card("Access token", body(
    h("form", { class: "stack narrow", onsubmit: signIn },
      reason && h("p", {}, reason),
      h("label", {}, "Secret ID", h("input", field)),
      refusal && callout("bad", refusal),
      h("div", { class: "actions" },
        h("button", { class: "primary" }, "Sign in"),
        h("span", { class: "muted" }, "It is kept in this tab only, until you close it.")))));
}
