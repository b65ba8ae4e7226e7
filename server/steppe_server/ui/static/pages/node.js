// One node: its use, its allocations and what it says of itself, with draining and eligibility.

import { url, write } from "../core/api.js";
import { h } from "../core/dom.js";
import { mebibytes, megahertz } from "../core/format.js";
import { allocationTable } from "../parts/allocation-table.js";
import { action, checkbox } from "../parts/dialog.js";
import { grid, pairs } from "../parts/table.js";
import { ALLOCATED, statusOf, withUsage } from "../parts/usage.js";
import {
  ago, badge, body, callout, card, columns, facts, heading, meter, muted,
} from "../parts/widgets.js";

// In Nomad's API a drain's deadline of 0 means none, and a negative one means at once.
const DEADLINES = { "1 hour": "1h", "10 minutes": "10m", "1 day": "24h", None: "0s", Now: "-1s" };

export function showNode(view, id) {
  view.live([{ path: url`/v1/node/${id}` }, ALLOCATED], (node, allocated) => {
    const allocations = url`/v1/node/${node.ID}/allocations`;
    return [
      heading(node.Name, {
        above: [h("a", { href: "/ui/clients" }, "Nodes"), muted(node.ID)],
        badges: badge(statusOf(node)),
        actions: actions(node),
      }),
      facts({
        Datacenter: node.Datacenter,
        Pool: node.NodePool,
        Class: node.NodeClass,
        Address: node.Address,
        Version: node.Version,
        Drivers: Object.keys(node.Drivers).filter((name) => node.Drivers[name].Healthy).join(", "),
      }),
      node.DrainStrategy && draining(node.DrainStrategy),
      columns(
        card("Allocated", use(withUsage([node], allocated)[0])),
        card("Recent events", grid(node.Events.slice(-5).reverse(), [
          { name: "When", cell: (event) => ago(event.Timestamp) },
          { name: "Event", cell: (event) => event.Message, wide: true },
        ]))),
      card("Allocations",
        view.part(allocations, (allocs) => allocationTable(allocs, { without: "Node" }))),
      card("Attributes", pairs(node.Attributes, "attributes")),
      card("Meta", pairs(node.Meta, "meta")),
    ];
  });
}

function use({ cpu, memory }) {
  return body(
    meter("CPU", cpu.used, cpu.total, megahertz),
    meter("Memory", memory.used, memory.total, mebibytes));
}

function draining({ ForceDeadline }) {
  return callout("warn", "This node is draining. ",
    ForceDeadline ? ["What is left is stopped ", ago(ForceDeadline), "."] : "It has no deadline.");
}

function actions(node) {
  const send = (part, order, said) =>
    write(url`/v1/node/${node.ID}/${part}`, order).then(() => `${node.Name} ${said}.`);
  if (node.Drain) {
    return action("Stop draining", {
      title: `Stop draining ${node.Name}?`,
      text: "Allocations that are still here stay, and the node takes new work again.",
      perform: () => send("drain", { DrainSpec: null, MarkEligible: true }, "stopped draining"),
    });
  }
  const eligible = node.SchedulingEligibility === "eligible";
  const Eligibility = eligible ? "ineligible" : "eligible";
  return [
    action(`Mark ${Eligibility}`, {
      title: `Mark ${node.Name} ${Eligibility}?`,
      text: eligible ? "It keeps its allocations and takes no new ones." : "It takes work again.",
      perform: () => send("eligibility", { Eligibility }, `is ${Eligibility}`),
    }),
    action("Drain", {
      tone: "danger",
      title: `Drain ${node.Name}?`,
      text: "Its allocations move to other nodes. At the deadline, those still here are stopped.",
      fields: () => [
        h("label", {}, "Deadline", h("select", { name: "deadline" },
          Object.entries(DEADLINES).map(([label, value]) => h("option", { value }, label)))),
        checkbox("system", "Leave system jobs running"),
      ],
      perform: (fields) => send("drain", {
        DrainSpec: { Deadline: fields.get("deadline"), IgnoreSystemJobs: fields.has("system") },
      }, "is draining"),
    }),
  ];
}
