// All nodes.

import { h } from "../core/dom.js";
import { percent } from "../core/format.js";
import { nodeLink } from "../parts/links.js";
import { table } from "../parts/table.js";
import { ALLOCATED, fractionOf, NODES, statusOf, withUsage } from "../parts/usage.js";
import { badge, bar, card, heading } from "../parts/widgets.js";

function use(name, resource) {
  const value = (node) => fractionOf(node[resource]);
  const cell = (node) => h("div", { class: "gauge" }, bar(value(node)), percent(value(node)));
  return { name, value, cell };
}

export function showNodes(view) {
  view.live([NODES, ALLOCATED], (nodes, allocated) => [
    heading("Nodes"),
    card("All nodes", table(withUsage(nodes, allocated), [
      { name: "Node", value: (n) => n.Name, cell: (n) => nodeLink(n.ID, n.Name) },
      { name: "Status", value: statusOf, cell: (n) => badge(statusOf(n)), facet: true },
      { name: "Datacenter", value: (n) => n.Datacenter, facet: true },
      { name: "Pool", value: (n) => n.NodePool, facet: true },
      { name: "Class", value: (n) => n.NodeClass, facet: true },
      use("CPU", "cpu"),
      use("Memory", "memory"),
      { name: "Allocations", value: (n) => n.allocations },
    ], { noun: "nodes", sort: "Node", also: (n) => `${n.ID} ${n.Address}` })),
  ]);
}
