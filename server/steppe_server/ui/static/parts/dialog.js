// Asks before a change, makes it, and says how it went.

import { h, patch } from "../core/dom.js";
import { button, callout } from "./widgets.js";

const NOTICE_MS = 5000;
let noticeTimer;

export function notify(text) {
  const notice = document.getElementById("notice");
  notice.textContent = text;
  clearTimeout(noticeTimer);
  noticeTimer = setTimeout(() => notice.replaceChildren(), NOTICE_MS);
}

export function checkbox(name, label) {
  return h("label", { class: "check" }, h("input", { type: "checkbox", name }), label);
}

/** A button that opens a dialog. `perform` gets its fields, and returns what to say after. */
export function action(label, { tone = "", ...question }) {
  return button(label, () => ask(label, tone, question), tone);
}

function ask(label, tone, { title, text, fields, perform }) {
  const outcome = h("div");
  const confirm = h("button", { class: `primary ${tone}` }, label);
  const cancel = button("Cancel", () => dialog.close());

  async function onsubmit(event) {
    event.preventDefault();
    confirm.disabled = true;
    try {
      notify(await perform(new FormData(event.target)));
      dialog.close();
      dispatchEvent(new Event("steppe:written"));
    } catch (error) {
      patch(outcome, callout("bad", error.message));
      confirm.disabled = false;
      confirm.focus();
    }
  }

  const dialog = h("dialog", { "aria-label": title },
    h("form", { onsubmit },
      h("h2", {}, title), h("p", {}, text), fields?.(), outcome,
      h("div", { class: "actions" }, cancel, confirm)));
  dialog.onclose = () => dialog.remove();
  addEventListener("popstate", () => dialog.close(), { once: true });
  document.body.append(dialog);
  dialog.showModal();
  cancel.focus(); // in a field, a second Enter would confirm
}
