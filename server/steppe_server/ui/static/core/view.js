// The life of one page: its data, its redrawing, and what it shows when the API refuses.

import { signInForm } from "../parts/sign-in.js";
import { callout, empty, heading } from "../parts/widgets.js";
import { storedToken } from "./api.js";
import { h, patch } from "./dom.js";
import { watch } from "./watch.js";

const CLOCK_MS = 15_000; // for "2 min ago"

export class View {
  #closing = new AbortController();
  #content = h("div", { class: "stack" });
  #render = () => [];
  #frame = 0;
  #clock = setInterval(() => this.redraw(), CLOCK_MS);
  #wanted = new Map();

  constructor(root) {
    this.root = root;
    this.closed = this.#closing.signal;
    root.append(this.#content);
    addEventListener("steppe:settings", () => this.redraw(), { signal: this.closed });
  }

  close() {
    this.#closing.abort();
    clearInterval(this.#clock);
    cancelAnimationFrame(this.#frame);
  }

  draw(render) {
    this.#render = render;
    this.#paint();
  }

  redraw() {
    cancelAnimationFrame(this.#frame);
    if (!this.closed.aborted) this.#frame = requestAnimationFrame(() => this.#paint());
  }

  #paint() {
    for (const answer of this.#wanted.values()) answer.used = false;
    try {
      patch(this.#content, this.#render());
    } catch (error) {
      // Otherwise the page would freeze, and pass old data off as live.
      patch(this.#content, callout("bad", `This page could not be drawn: ${error.message}`));
      reportError(error);
    }
    for (const [path, answer] of this.#wanted) {
      if (answer.used) continue;
      answer.dropping.abort();
      this.#wanted.delete(path);
    }
    const title = this.#content.querySelector("h1")?.textContent;
    document.title = title ? `${title} · Steppe` : "Steppe";
  }

  /** While drawing: `{value, error}` of a source, which is watched as long as drawing asks. */
  want(source) {
    if (!this.#wanted.has(source.path)) {
      const answer = { dropping: new AbortController() };
      const note = (changes) => {
        Object.assign(answer, changes);
        this.redraw();
      };
      const ended = AbortSignal.any([this.closed, answer.dropping.signal]);
      watch(source, ended, (value) => note({ value, error: null }), (error) => note({ error }));
      this.#wanted.set(source.path, answer);
    }
    return Object.assign(this.#wanted.get(source.path), { used: true });
  }

  /** While drawing: a part of the page that can wait for its answer, or do without. */
  part(path, render) {
    const { value, error } = this.want({ path });
    if (value !== undefined) return render(value);
    return error ? empty(error.message) : loading();
  }

  /**
   * Draws `render` with the values of `sources`, once all have come and at every change.
   * An `optional` one that the token may not read is null, unless it may read none.
   */
  live(sources, render) {
    this.draw(() => {
      const all = sources.map((source) => this.want(source));
      const denied = (answer) => answer.error?.status === 403;
      const spared = (n) => sources[n].optional && denied(all[n]) && !all.every(denied);
      const answers = all.map((answer, n) => (spared(n) ? { value: null } : answer));
      const errors = answers.map((answer) => answer.error).filter(Boolean);
      const refusal = errors.find(({ status }) => status === 403 || status === 404);
      if (refusal) return refused(refusal);
      const ready = answers.every((answer) => answer.value !== undefined);
      return [
        errors.length > 0 && trouble(errors[0], ready),
        ready && render(...answers.map((answer) => answer.value)),
        !ready && !errors.length && loading(),
      ];
    });
  }
}

const loading = () => h("p", { class: "empty loading" }, "Loading…");

function refused({ status, message }) {
  if (status === 404) return [heading("Not found"), empty(message)];
  return [heading(storedToken() ? "Not allowed" : "Sign in"), signInForm(message)];
}

function trouble(error, stale) {
  return callout("bad", error.message, stale && " This page may be out of date.", " Trying again…");
}
