// The first page: totals, the map, and what is waiting.

import { h } from "../core/dom.js";
import { mebibytes, megahertz, number, percent } from "../core/format.js";
import { outcomeOf } from "../parts/job-table.js";
import { clusterMap } from "../parts/map.js";
import { fractionOf, HOLDERS, NODES, statusOf, totalOf, withUsage } from "../parts/usage.js";
import { waitingJobs } from "../parts/waiting.js";
import { bar, heading, muted, statusBar } from "../parts/widgets.js";
import { JOBS, runLink } from "./jobs.js";

function figure(label, href, value, ...detail) {
  return h("a", { class: "figure", href }, muted(label), h("strong", {}, value), detail);
}

function counted(label, href, items, status) {
  const groups = [...Map.groupBy(items, (item) => status(item))];
  groups.sort(([a, some], [b, others]) => others.length - some.length || a.localeCompare(b));
  const counts = Object.fromEntries(groups.map(([name, members]) => [name, members.length]));
  return figure(label, href, number(items.length), statusBar(counts));
}

function allocated(label, amount, format) {
  const fraction = fractionOf(amount);
  return figure(label, "/ui/clients", percent(fraction),
    bar(fraction), muted(`${format(amount.used)} of ${format(amount.total)}`));
}

export function showCluster(view) {
  view.live([NODES, HOLDERS, JOBS], (bare, allocs, jobs) => {
    const nodes = withUsage(bare, allocs);
    return [
      heading("Cluster", { actions: runLink() }),
      h("div", { class: "figures", "data-key": "figures" },
        counted("Nodes", "/ui/clients", nodes, statusOf),
        counted("Jobs", "/ui/jobs", jobs.filter((job) => !job.ParentID), outcomeOf),
        counted("Allocations", "/ui/allocations", allocs, (alloc) => alloc.ClientStatus),
        allocated("CPU allocated", totalOf(nodes, "cpu"), megahertz),
        allocated("Memory allocated", totalOf(nodes, "memory"), mebibytes)),
      clusterMap(nodes),
      waitingJobs(view, jobs),
    ];
  });
}
