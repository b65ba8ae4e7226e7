// The first page: totals, the map, and what is waiting.

import { h } from "../core/dom.js";
import { mebibytes, megahertz, number, percent } from "../core/format.js";
import { countsOf, outcomeOf } from "../parts/job-table.js";
import { clusterMap } from "../parts/map.js";
import { ALLOCATED, fractionOf, NODES, statusOf, totalOf, withUsage } from "../parts/usage.js";
import { waitingJobs } from "../parts/waiting.js";
import { bar, card, empty, heading, muted, statusBar } from "../parts/widgets.js";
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

function allocations(jobs) {
  const { running, starting, unknown } =
    countsOf(jobs.flatMap((job) => Object.values(job.JobSummary.Summary)));
  return figure("Allocations", "/ui/allocations", number(running + starting + unknown),
    statusBar({ running, starting, unknown }));
}

export function showCluster(view) {
  // Many tokens may read jobs but not nodes, and this is where they sign in.
  const sources = [NODES, ALLOCATED, JOBS].map((source) => ({ ...source, optional: true }));
  view.live(sources, (bare, held, jobs) => {
    const nodes = bare && held && withUsage(bare, held);
    return [
      heading("Cluster", { actions: runLink() }),
      h("div", { class: "figures", "data-key": "figures" },
        nodes && counted("Nodes", "/ui/clients", nodes, statusOf),
        jobs && counted("Jobs", "/ui/jobs", jobs.filter((job) => !job.ParentID), outcomeOf),
        jobs && allocations(jobs),
        nodes && allocated("CPU allocated", totalOf(nodes, "cpu"), megahertz),
        nodes && allocated("Memory allocated", totalOf(nodes, "memory"), mebibytes)),
      nodes ? clusterMap(nodes) : card("Map", empty("It needs a token that may read nodes.")),
      jobs && waitingJobs(view, jobs),
    ];
  });
}
