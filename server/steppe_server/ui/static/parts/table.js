// A table that filters and sorts all its rows but draws one page, so its length costs little.

import { h } from "../core/dom.js";
import { number } from "../core/format.js";
import { changeSettings, setting } from "../core/location.js";
import { empty } from "./widgets.js";

const PAGE_ROWS = 50;
const collator = new Intl.Collator("en", { numeric: true });

/**
 * A column is `{name, value, cell, facet, wide}`. `value` gives the text or number to sort and
 * filter by, `cell` what to draw if that differs, and `facet` adds a menu of its values.
 * `scope` keeps apart the settings of two tables on a page; `sort` is a column's name, with "-"
 * before it for descending; `ties` gives a number that orders equal rows; `also` gives more text to
 * filter by.
 */
export function table(rows, columns, options) {
  const { noun, key = (row) => row.ID, sort: usual = "", scope = "", none } = options;
  if (!rows.length) return empty(none ?? `No ${noun}.`);
  const get = (name) => setting(scope + name);
  const set = (name, value) => changeSettings({ [`${scope}page`]: "", [scope + name]: value });
  const sort = get("sort") || usual;
  const found = remembered(rows, () =>
    sorted(filtered(rows, columns, get, options.also), columns, sort, options.ties));
  const pages = Math.max(Math.ceil(found.length / PAGE_ROWS), 1);
  const page = Math.min(Math.max(parseInt(get("page")) || 1, 1), pages);
  const shown = found.slice((page - 1) * PAGE_ROWS, page * PAGE_ROWS);
  const tally = found.length < rows.length ? `${number(found.length)} of ` : "";
  return h("div", { class: "table", "data-key": noun },
    h("div", { class: "toolbar" },
      h("span", { class: "tally" }, `${tally}${number(rows.length)}`),
      filterBox(`Filter ${noun}`, get("q"), (text) => set("q", text)),
      columns.filter((column) => column.facet).map((column) => facet(column, rows, get, set))),
    grid(shown, columns, { key, header: (column) => sorter(column, sort, set) }),
    !found.length && empty(`No ${noun} match.`),
    pages > 1 && pager(page, pages, (wanted) => set("page", wanted)));
}

/** All of a few rows, as they are. */
export function grid(rows, columns, { key = () => "", header = plainHeader } = {}) {
  const cell = (row, column) =>
    h("td", { class: column.wide && "wide" }, (column.cell ?? column.value)(row));
  return h("div", { class: "scroll", "data-key": "grid" },
    h("table", {},
      h("thead", {}, h("tr", {}, columns.map(header))),
      h("tbody", {}, rows.map((row) =>
        h("tr", { "data-key": key(row) }, columns.map((column) => cell(row, column)))))));
}

export function pairs(map, noun) {
  return table(Object.entries(map ?? {}), [
    { name: "Key", value: ([name]) => name },
    { name: "Value", value: ([, value]) => value, wide: true },
  ], { noun, key: ([name]) => name, sort: "Key", scope: `${noun}.` });
}

export function filterBox(label, value, onText) {
  const oninput = (event) => onText(event.target.value);
  return h("input", { type: "search", placeholder: label, "aria-label": label, value, oninput });
}

export function matcher(query) {
  const words = query.toLowerCase().split(/\s+/).filter(Boolean);
  return (textOf) => {
    const text = words.length ? textOf().toLowerCase() : "";
    return words.every((word) => text.includes(word));
  };
}

const arrangements = new WeakMap();

/** A page redraws for each of its sources, mostly with the same long list in the same order. */
function remembered(rows, arrange) {
  const { search } = location;
  if (arrangements.get(rows)?.search !== search) {
    arrangements.set(rows, { search, found: arrange() });
  }
  return arrangements.get(rows).found;
}

function filtered(rows, columns, get, also) {
  for (const column of columns) {
    const wanted = column.facet && get(column.name.toLowerCase());
    if (wanted) rows = rows.filter((row) => column.value(row) === wanted);
  }
  const matches = matcher(get("q"));
  const texts = (row) => [also?.(row), ...columns.map((column) => column.value?.(row))];
  return rows.filter((row) => matches(() => texts(row).filter(isText).join(" ")));
}

const isText = (value) => typeof value === "string";
const compare = (a, b) => (isText(a) ? collator.compare(a, b) : a - b);

function sorted(rows, columns, sort, ties = () => 0) {
  const column = columns.find(({ name, value }) => value && name === sort.replace(/^-/, ""));
  if (!column) return rows;
  const direction = sort.startsWith("-") ? -1 : 1;
  return rows
    .map((row) => ({ row, value: column.value(row), tie: ties(row) }))
    .sort((a, b) => direction * compare(a.value, b.value) || a.tie - b.tie)
    .map(({ row }) => row);
}

const plainHeader = (column) => h("th", { scope: "col" }, column.name);

function sorter(column, sort, set) {
  if (!column.value) return plainHeader(column);
  const order = { [column.name]: "ascending", [`-${column.name}`]: "descending" };
  const onclick = () => set("sort", sort === column.name ? `-${column.name}` : column.name);
  return h("th", { scope: "col", "aria-sort": Object.hasOwn(order, sort) && order[sort] },
    h("button", { type: "button", onclick }, column.name));
}

function facet(column, rows, get, set) {
  const name = column.name.toLowerCase();
  const chosen = get(name);
  const values = [...new Set([chosen, ...rows.map((row) => column.value(row))])]
    .filter(Boolean)
    .sort();
  if (values.length < 2 && !chosen) return null;
  const onchange = (event) => set(name, event.target.value);
  const option = (value, label) =>
    h("option", { value, selected: value === chosen, "data-key": value }, label);
  return h("select", { "aria-label": column.name, onchange, "data-key": name },
    option("", `Any ${name}`), values.map((value) => option(value, value)));
}

function pager(page, pages, go) {
  // Not `disabled`, which would drop the keyboard's focus on the last page.
  const step = (label, wanted) => {
    const beyond = wanted < 1 || wanted > pages;
    const onclick = () => beyond || go(wanted);
    return h("button", { type: "button", "aria-disabled": String(beyond), onclick }, label);
  };
  return h("nav", { class: "pager", "aria-label": "Pages" },
    h("span", {}, `Page ${number(page)} of ${number(pages)}`),
    step("Previous", page - 1), step("Next", page + 1));
}
