// The cluster's nodes by datacenter: a card each while they are few, a square each when many.

import { h } from "../core/dom.js";
import { count, number, percent } from "../core/format.js";
import { changeSettings, setting } from "../core/location.js";
import { nodePage } from "./links.js";
import { filterBox, matcher } from "./table.js";
import { fractionOf, statusOf, totalOf } from "./usage.js";
import { badge, bar, body, card, empty, muted, toneOf } from "./widgets.js";

const MAX_CARDS = 60;
const MAX_SQUARES = 1000; // in one datacenter
const byName = new Intl.Collator("en", { numeric: true }).compare;

export function clusterMap(nodes) {
  if (!nodes.length) return card("Map", empty("No node has joined yet."));
  const matches = matcher(setting("q"));
  const words = (n) => [n.Name, n.Datacenter, n.NodePool, n.NodeClass, statusOf(n)].join(" ");
  const found = nodes
    .filter((node) => matches(() => words(node)))
    .sort((a, b) => byName(a.Datacenter, b.Datacenter) || byName(a.Name, b.Name));
  const dense = found.length > MAX_CARDS;
  const datacenters = [...Map.groupBy(found, (node) => node.Datacenter)];
  return card("Map", [
    body(datacenters.map(([name, members]) => datacenter(name, members, dense))),
    !found.length && empty("No nodes match."),
  ], {
    aside: [
      dense && muted("Filled by the higher of CPU and memory. Red is down; amber takes no work."),
      filterBox("Filter nodes", setting("q"), (q) => changeSettings({ q })),
    ],
  });
}

function datacenter(name, nodes, dense) {
  const use = (resource) => percent(fractionOf(totalOf(nodes, resource)));
  const hidden = nodes.length - MAX_SQUARES;
  const shape = dense ? square : tile;
  return h("div", { class: "datacenter", role: "group", "aria-label": name, "data-key": name },
    h("h3", {}, name, " ",
      muted(`${count(nodes.length, "node")} · CPU ${use("cpu")} · memory ${use("memory")}`)),
    h("div", { class: dense ? "squares" : "tiles", onkeydown: moveFocus },
      nodes.slice(0, MAX_SQUARES).map(shape)),
    hidden > 0 && h("p", {}, muted(`and ${number(hidden)} more; the filter finds them`)));
}

// One tab stop for each datacenter; the arrow keys move within it.
function link(node, position, attributes, ...content) {
  const label = [
    node.Name, statusOf(node), `CPU ${percent(fractionOf(node.cpu))}`,
    `memory ${percent(fractionOf(node.memory))}`, count(node.allocations, "allocation"),
  ].join(", ");
  const tabindex = position ? -1 : 0;
  const common = { href: nodePage(node.ID), title: label, "aria-label": label, tabindex };
  return h("a", { ...common, ...attributes, "data-key": node.ID }, content);
}

function tile(node, position) {
  const status = statusOf(node);
  const row = (label, amount) =>
    [muted(label), bar(fractionOf(amount)), h("span", {}, percent(fractionOf(amount)))];
  return link(node, position, { class: `tile ${toneOf(status)}` },
    h("div", { class: "name" }, h("strong", {}, node.Name),
      status === "ready" ? muted(count(node.allocations, "alloc")) : badge(status)),
    h("div", { class: "use" }, row("CPU", node.cpu), row("Mem", node.memory)));
}

function square(node, position) {
  const fraction = Math.min(Math.max(fractionOf(node.cpu), fractionOf(node.memory)), 1);
  return link(node, position, { class: `square ${toneOf(statusOf(node))}` },
    h("span", { style: { height: percent(fraction) } }));
}

function moveFocus(event) {
  const links = [...event.currentTarget.children];
  const across = links.filter((each) => each.offsetTop === links[0].offsetTop).length;
  const step = { ArrowLeft: -1, ArrowRight: 1, ArrowUp: -across, ArrowDown: across }[event.key];
  if (!step || event.altKey) return;
  event.preventDefault();
  links[links.indexOf(event.target) + step]?.focus();
}
