// One allocation: its tasks, what happened to them, why it is on its node, and its logs.

import { url, write } from "../core/api.js";
import { h } from "../core/dom.js";
import { mebibytes, megahertz, shortId } from "../core/format.js";
import { healthOf, statusOf } from "../parts/allocation-table.js";
import { action } from "../parts/dialog.js";
import { allocationLink, deploymentLink, jobLink, jobOf, nodeLink } from "../parts/links.js";
import { logs } from "../parts/logs.js";
import { grid } from "../parts/table.js";
import { ago, badge, body, card, columns, empty, facts, heading, muted } from "../parts/widgets.js";

const STATS_EVERY_MS = 3000;
const MAX_EVENTS = 8;

export function showAllocation(view, id) {
  let logCard;
  view.live([{ path: url`/v1/allocation/${id}` }], (alloc) => {
    const { Tasks } = alloc.Job.TaskGroups.find((group) => group.Name === alloc.TaskGroup);
    logCard ??= view.root.appendChild(logs(alloc, Tasks.map((task) => task.Name), view.closed));
    return [
      heading(alloc.Name, {
        above: [h("a", { href: "/ui/allocations" }, "Allocations"), muted(alloc.ID)],
        badges: [statusOf(alloc), ...healthOf(alloc)].map(badge),
        actions: actions(alloc),
      }),
      about(alloc),
      card("Tasks", tasks(view, alloc, Tasks)),
      columns(card("Recent events", events(alloc)), card("Why this node", placement(alloc))),
    ];
  });
}

function actions(alloc) {
  const status = statusOf(alloc);
  const name = `allocation ${shortId(alloc.ID)}`;
  const query = url`?namespace=${alloc.Namespace}`;
  return [
    status === "running" && action("Restart", {
      title: `Restart ${name}?`,
      text: "Its running tasks are restarted on the same node.",
      perform: () => write(url`/v1/client/allocation/${alloc.ID}/restart` + query)
        .then(() => "The tasks were restarted."),
    }),
    (status === "running" || status === "pending") && action("Stop", {
      tone: "danger",
      title: `Stop ${name}?`,
      text: "The scheduler places another in its stead.",
      perform: () => write(url`/v1/allocation/${alloc.ID}/stop` + query)
        .then(() => "The allocation is stopping."),
    }),
  ];
}

function about(alloc) {
  const ports = alloc.AllocatedResources.Shared.Ports ?? [];
  return facts({
    Job: jobLink(jobOf(alloc)),
    Version: alloc.JobVersion,
    Node: nodeLink(alloc.NodeID, alloc.NodeName),
    Ports: ports.map((port) => `${port.Label} ${port.HostIP}:${port.Value}`).join(", "),
    Deployment: alloc.DeploymentID && deploymentLink(alloc.DeploymentID),
    Replaces: alloc.PreviousAllocation && allocationLink(alloc.PreviousAllocation),
    "Replaced by": alloc.NextAllocation && allocationLink(alloc.NextAllocation),
    "Stopped because": alloc.DesiredStatus !== "run" && alloc.DesiredDescription,
    Created: ago(alloc.CreateTime),
  });
}

function tasks(view, alloc, declared) {
  const path = url`/v1/client/allocation/${alloc.ID}/stats?namespace=${alloc.Namespace}`;
  const stats = alloc.ClientStatus === "running" && view.want({ path, everyMs: STATS_EVERY_MS });
  const rows = declared.map(({ Name, Driver }) => ({
    Name,
    Driver,
    state: alloc.TaskStates?.[Name] ?? { State: "pending", Restarts: 0 },
    granted: alloc.AllocatedResources.Tasks[Name],
    used: stats.value?.Tasks[Name]?.ResourceUsage,
  }));
  const status = ({ State, Failed }) => (Failed ? "failed" : State.replace("dead", "complete"));
  const amount = (format, used, total) => [used != null && `${format(used)} of `, format(total)];
  const cpu = ({ used, granted }) =>
    amount(megahertz, used?.CpuStats.TotalTicks, granted.Cpu.CpuShares);
  const memory = ({ used, granted }) =>
    amount(mebibytes, used && used.MemoryStats.RSS / 2 ** 20, granted.Memory.MemoryMB);
  return grid(rows, [
    { name: "Task", cell: (task) => task.Name },
    { name: "Status", cell: (task) => badge(status(task.state)) },
    { name: "Driver", cell: (task) => task.Driver },
    { name: "CPU", cell: cpu },
    { name: "Memory", cell: memory },
    { name: "Restarts", cell: (task) => task.state.Restarts },
    { name: "Started", cell: (task) => ago(task.state.StartedAt) },
  ]);
}

function events(alloc) {
  const all = Object.entries(alloc.TaskStates ?? {})
    .flatMap(([task, state]) => state.Events.map((event) => ({ task, ...event })))
    .sort((a, b) => a.Time - b.Time);
  if (!all.length) return empty("The node has reported nothing yet.");
  return grid(all.slice(-MAX_EVENTS).reverse(), [
    { name: "When", cell: (event) => ago(event.Time) },
    { name: "Task", cell: (event) => event.task },
    { name: "Event", cell: (event) => [event.Type, " ", muted(event.DisplayMessage)], wide: true },
  ]);
}

function placement({ Metrics, NodeName, PlacementReason }) {
  if (!PlacementReason) return empty("It was placed without comparing nodes.");
  const [winner] = Metrics.ScoreMetaData ?? [];
  const scores = Object.entries({ "Final score": winner?.NormScore, ...winner?.Scores })
    .filter(([, score]) => score)
    .map(([name, score]) => [name, score.toFixed(3)]);
  return body(h("p", {}, `${NodeName}: ${PlacementReason}.`), facts(Object.fromEntries(scores)));
}
