// Lists allocations.

import { allocationLink, jobLink, jobOf, nodeLink } from "./links.js";
import { table } from "./table.js";
import { ago, badge } from "./widgets.js";

export function statusOf(alloc) {
  const active = alloc.ClientStatus === "pending" || alloc.ClientStatus === "running";
  return active && alloc.DesiredStatus !== "run" ? "stopping" : alloc.ClientStatus;
}

export function healthOf(alloc) {
  const { Canary, Healthy } = alloc.DeploymentStatus ?? {};
  return [Canary && "canary", Healthy === true && "healthy", Healthy === false && "unhealthy"]
    .filter(Boolean);
}

export function failedTask(alloc) {
  return Object.entries(alloc.TaskStates ?? {}).find(([, state]) => state.Failed)?.[0];
}

/** `without` names the column that the page makes needless. */
export function allocationTable(allocs, { without } = {}) {
  const columns = [
    { name: "ID", value: (a) => a.ID, cell: (a) => allocationLink(a.ID) },
    { name: "Job", value: (a) => a.JobID, cell: (a) => jobLink(jobOf(a)) },
    { name: "Name", value: (a) => a.Name.slice(a.JobID.length + 1) },
    { name: "Status", value: statusOf, cell: (a) => badge(statusOf(a)), facet: true },
    { name: "Health", value: (a) => healthOf(a).join(", ") },
    { name: "Node", value: (a) => a.NodeName, cell: (a) => nodeLink(a.NodeID, a.NodeName) },
    { name: "Version", value: (a) => a.JobVersion },
    { name: "Created", value: (a) => a.CreateTime, cell: (a) => ago(a.CreateTime) },
  ];
  return table(allocs, columns.filter(({ name }) => name !== without), {
    noun: "allocations",
    sort: "-Created",
    also: (a) => `${a.Name} ${a.Namespace}`,
    ties: (a) => parseInt(a.Name.slice(a.Name.lastIndexOf("[") + 1)),
  });
}
