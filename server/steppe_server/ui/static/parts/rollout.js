// A deployment's progress, with the means to promote or fail it, and lists of deployments.

import { url, write } from "../core/api.js";
import { h } from "../core/dom.js";
import { number, shortId } from "../core/format.js";
import { action } from "./dialog.js";
import { deploymentLink, jobLink, jobOf } from "./links.js";
import { grid, table } from "./table.js";
import { ago, badge, body, card, muted, statusBar } from "./widgets.js";

export const isActive = ({ Status }) => !["successful", "failed", "cancelled"].includes(Status);
export const statusOf = ({ Status }) => (Status === "running" ? "deploying" : Status);

function progress(groups) {
  const counts = { healthy: 0, starting: 0, unhealthy: 0 };
  let total = 0;
  for (const group of groups) {
    counts.healthy += group.HealthyAllocs;
    counts.unhealthy += group.UnhealthyAllocs;
    counts.starting += group.PlacedAllocs - group.HealthyAllocs - group.UnhealthyAllocs;
    total += group.DesiredTotal;
  }
  return statusBar(counts, total);
}

function canaries(group) {
  if (!group.DesiredCanaries) return muted("none");
  if (group.Promoted) return "promoted";
  return `${group.PlacedCanaries?.length ?? 0} of ${group.DesiredCanaries} placed`;
}

/** A group that has all it needs, or only awaits promotion, cannot miss its deadline. */
function deadline(group) {
  const needed = (!group.Promoted && group.DesiredCanaries) || group.DesiredTotal;
  return group.HealthyAllocs < needed && ago(group.RequireProgressBy);
}

function actions(deployment) {
  const { ID, JobID, JobVersion, Namespace } = deployment;
  const groups = Object.values(deployment.TaskGroups);
  const steer = (verb, order) =>
    write(url`/v1/deployment/${verb}/${ID}?namespace=${Namespace}`, order);
  return [
    action("Fail", {
      tone: "danger",
      title: `Fail deployment ${shortId(ID)}?`,
      text: groups.some((group) => group.AutoRevert)
        ? "The rollout ends, and the job reverts to its last stable version if it has one."
        : "The rollout ends where it is.",
      perform: () => steer("fail").then(() => "The deployment was failed."),
    }),
    groups.some((group) => group.DesiredCanaries && !group.Promoted) && action("Promote", {
      tone: "primary",
      title: `Promote version ${JobVersion} of ${JobID}?`,
      text: "The canaries are accepted, and the other allocations are replaced.",
      perform: () => steer("promote", { All: true }).then(() => "The canaries were promoted."),
    }),
  ];
}

export function rollout(deployment) {
  const active = isActive(deployment);
  return card("Deployment", [
    body(h("p", { class: "line" },
      badge(statusOf(deployment)), deploymentLink(deployment.ID),
      `Version ${deployment.JobVersion}`, muted(deployment.StatusDescription))),
    grid(Object.entries(deployment.TaskGroups), [
      { name: "Group", cell: ([name]) => name },
      { name: "Desired", cell: ([, group]) => number(group.DesiredTotal) },
      { name: "Progress", cell: ([, group]) => progress([group]), wide: true },
      { name: "Canaries", cell: ([, group]) => canaries(group) },
      { name: "Deadline", cell: ([, group]) => active && deadline(group) },
    ]),
  ], { aside: active && actions(deployment) });
}

export function deploymentTable(deployments) {
  return table(deployments, [
    { name: "ID", value: (d) => d.ID, cell: (d) => deploymentLink(d.ID) },
    { name: "Job", value: (d) => d.JobID, cell: (d) => jobLink(jobOf(d)) },
    { name: "Version", value: (d) => d.JobVersion },
    { name: "Status", value: statusOf, cell: (d) => badge(statusOf(d)), facet: true },
    { name: "Progress", cell: (d) => progress(Object.values(d.TaskGroups)) },
    { name: "Description", value: (d) => d.StatusDescription, wide: true },
    { name: "Started", value: (d) => d.CreateTime, cell: (d) => ago(d.CreateTime) },
  ], { noun: "deployments", sort: "-Started" });
}
