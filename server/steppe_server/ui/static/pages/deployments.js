// All deployments, and one with its allocations.

import { url } from "../core/api.js";
import { h } from "../core/dom.js";
import { allocationTable } from "../parts/allocation-table.js";
import { jobLink, jobOf } from "../parts/links.js";
import { deploymentTable, rollout } from "../parts/rollout.js";
import { ago, card, facts, heading, muted } from "../parts/widgets.js";

export function showDeployments(view) {
  view.live([{ path: "/v1/deployments?namespace=*" }], (deployments) => [
    heading("Deployments"),
    card("All deployments", deploymentTable(deployments)),
  ]);
}

export function showDeployment(view, id) {
  view.live([{ path: url`/v1/deployment/${id}` }], (deployment) => [
    heading(`${deployment.JobID}, version ${deployment.JobVersion}`, {
      above: [h("a", { href: "/ui/deployments" }, "Deployments"), muted(deployment.ID)],
    }),
    facts({
      Job: jobLink(jobOf(deployment)),
      Namespace: deployment.Namespace,
      Started: ago(deployment.CreateTime),
      Changed: ago(deployment.ModifyTime),
    }),
    rollout(deployment),
    card("Allocations", view.part(
      url`/v1/deployment/allocations/${deployment.ID}?task_states=false`,
      (allocs) => allocationTable(allocs, { without: "Job" }))),
  ]);
}
