// Follows the output of an allocation's tasks.

import { request, url } from "../core/api.js";
import { h, patch } from "../core/dom.js";
import { changeSettings, setting } from "../core/location.js";
import { rest, whileVisible } from "../core/watch.js";
import { failedTask } from "./allocation-table.js";
import { card } from "./widgets.js";

const STREAMS = ["stdout", "stderr"];
const TAIL_BYTES = 64 * 1024;
const MAX_CHARACTERS = 256 * 1024;
const RETRY_MS = 2000;
const READ_EVERY_MS = 50; // a task that floods its log is held back, not the page
const TERMINAL_CODES = /\x1b\[[0-9;?]*[A-Za-z]/g;
const UNFINISHED_CODE = /\x1b(\[[0-9;?]{0,32})?$/;

class Pane {
  element = h("pre", { class: "log", tabindex: 0, "aria-label": "Log output" });
  #length = 0;
  #held = "";

  clear() {
    this.element.replaceChildren();
    this.#length = 0;
    this.#held = "";
  }

  add(chunk) {
    const { element } = this;
    const atEnd = element.scrollHeight - element.scrollTop - element.clientHeight < 24;
    const whole = (this.#held + chunk).slice(-MAX_CHARACTERS);
    this.#held = UNFINISHED_CODE.exec(whole)?.[0] ?? "";
    const text = whole.replace(UNFINISHED_CODE, "").replace(TERMINAL_CODES, "");
    element.append(text);
    this.#length += text.length;
    while (this.#length > MAX_CHARACTERS) {
      const oldest = element.firstChild;
      const excess = Math.min(this.#length - MAX_CHARACTERS, oldest.length);
      this.#length -= excess;
      if (excess === oldest.length) oldest.remove();
      else oldest.deleteData(0, excess);
    }
    if (atEnd) element.scrollTop = element.scrollHeight;
  }
}

/** Made once for a page: unlike the rest of it, a log is added to and not redrawn. */
export function logs(alloc, tasks, closed) {
  const pane = new Pane();
  const state = h("span", { class: "muted" });
  const controls = h("div", { class: "actions" });
  const failed = failedTask(alloc); // whoever opens a failure wants its errors
  let shown = "";

  async function follow(signal) {
    const task = [setting("task"), failed].find((name) => tasks.includes(name)) ?? tasks[0];
    const type = STREAMS.find((name) => name === setting("log")) ?? (failed ? "stderr" : "stdout");
    const path = url`/v1/client/fs/logs/${alloc.ID}?namespace=${alloc.Namespace}&task=${task}`
      + `&type=${type}&follow=true&plain=true&origin=end&offset=${TAIL_BYTES}`;
    patch(controls, chooser("Task", "task", tasks, task), chooser("Stream", "log", STREAMS, type));
    if (shown !== path) pane.clear();
    shown = path;
    try {
      const response = await request(path, { signal });
      pane.clear();
      pane.element.dataset.empty = `Nothing on ${type}.`;
      state.textContent = "Following";
      const reader = response.body.pipeThrough(new TextDecoderStream()).getReader();
      for (let part; !(part = await reader.read()).done; await rest(READ_EVERY_MS, signal)) {
        pane.add(part.value);
      }
      state.textContent = "The log has ended";
      await new Promise((resolve) => (signal.aborted ? resolve() : (signal.onabort = resolve)));
    } catch (error) {
      pane.element.dataset.empty = "";
      if (!signal.aborted) state.textContent = error.message;
      await rest(RETRY_MS, signal);
    }
  }

  whileVisible(closed, ["steppe:settings", "steppe:written"], follow);
  return card("Logs", pane.element, { aside: [state, controls] });
}

function chooser(label, name, values, chosen) {
  return h("div", { class: "choice", role: "group", "aria-label": label }, values.map((value) =>
    h("button", {
      type: "button",
      "aria-pressed": String(value === chosen),
      onclick: () => changeSettings({ [name]: value }),
    }, value)));
}
