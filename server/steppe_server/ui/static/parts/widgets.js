// The small pieces that every page is made of.

import { h } from "../core/dom.js";
import { number, percent, relative, share, toDate } from "../core/format.js";

const TONES = {
  good: "running ready alive healthy successful succeeded leader",
  busy: "pending starting initializing deploying scheduled dispatchable canary stopping",
  warn: "waiting unplaced retrying blocked paused draining ineligible unknown disconnected",
  bad: "failed lost down unhealthy",
};

export function toneOf(status) {
  return Object.keys(TONES).find((tone) => TONES[tone].split(" ").includes(status)) ?? "quiet";
}

export const badge = (status) => h("span", { class: `badge ${toneOf(status)}` }, status);
export const muted = (...text) => h("span", { class: "muted" }, text);
export const code = (text) => h("code", {}, text);
export const empty = (...text) => h("p", { class: "empty" }, text);

export function callout(tone, ...content) {
  const role = tone === "bad" && "alert";
  return h("div", { class: `callout ${tone}`, role, "data-key": tone }, content);
}

export function button(label, onclick, tone = "") {
  return h("button", { type: "button", class: tone, onclick, "data-key": label }, label);
}

export function heading(title, { above, badges, actions } = {}) {
  return h("header", { class: "heading" },
    h("div", {},
      above && h("div", { class: "above" }, above),
      h("div", { class: "title" }, h("h1", {}, title), badges)),
    h("div", { class: "actions" }, actions));
}

export function card(title, content, { tone = "", aside } = {}) {
  return h("section", { class: `card ${tone}`, "aria-label": title, "data-key": title },
    h("header", {}, h("h2", {}, title), h("div", { class: "actions" }, aside)),
    content);
}

export const body = (...content) => h("div", { class: "body" }, content);
export const columns = (...cards) => h("div", { class: "columns", "data-key": "columns" }, cards);

/** Labelled values in a row; those that are empty are left out. */
export function facts(entries) {
  const known = Object.entries(entries).filter(([, value]) => value || value === 0);
  return h("dl", { class: "facts" },
    known.map(([name, value]) => h("div", {}, h("dt", {}, name), h("dd", {}, value))));
}

export function ago(time) {
  if (!time) return "";
  const date = toDate(time);
  return h("time", { datetime: date.toISOString(), title: date.toLocaleString() }, relative(date));
}

function loadOf(fraction) {
  if (fraction >= 0.9) return "full";
  return fraction >= 0.75 ? "high" : "low";
}

export function bar(fraction) {
  const style = { width: percent(Math.min(fraction, 1)) };
  return h("span", { class: `bar ${loadOf(fraction)}` }, h("span", { style }));
}

export function meter(label, used, total, format) {
  const fraction = share(used, total);
  return h("div", { class: "meter" },
    h("div", {}, h("span", {}, label), muted(`${format(used)} of ${format(total)}`),
      h("strong", {}, percent(fraction))),
    bar(fraction));
}

/** Counts by status as one bar, with the same in words. `total` leaves room for the rest. */
export function statusBar(counts, total = 0) {
  const parts = Object.entries(counts).filter(([, value]) => value > 0);
  const rest = parts.reduce((left, [, value]) => left - value, total);
  const piece = (tone, flexGrow) => h("span", { class: tone, style: { flexGrow } });
  return h("div", { class: "status-bar" },
    h("span", { class: "pieces" },
      parts.map(([status, value]) => piece(toneOf(status), value)),
      rest > 0 && piece("rest", rest)),
    muted(parts.map(([status, value]) => `${number(value)}\u00a0${status}`).join(", ") || "none"));
}
