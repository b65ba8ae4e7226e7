// Which page an address names. The addresses are those that Nomad's CLI prints.

import { h } from "./core/dom.js";
import { showAllocation } from "./pages/allocation.js";
import { showAllocations } from "./pages/allocations.js";
import { showCluster } from "./pages/cluster.js";
import { showDeployment, showDeployments } from "./pages/deployments.js";
import { showEvaluations } from "./pages/evaluations.js";
import { showJob } from "./pages/job.js";
import { showJobNamed } from "./pages/job-search.js";
import { showJobs } from "./pages/jobs.js";
import { showNode } from "./pages/node.js";
import { showNodes } from "./pages/nodes.js";
import { showRun } from "./pages/run.js";
import { showServers } from "./pages/servers.js";
import { showToken } from "./pages/token.js";
import { showVariable, showVariables } from "./pages/variables.js";
import { empty, heading } from "./parts/widgets.js";

const scoped = (page) => (view, id, namespace, ...rest) =>
  page(view, { ID: id, Namespace: namespace || "default" }, ...rest);

const TAB = "(?:/(allocations|deployments|evaluations|versions|definition))?";

const ROUTES = [
  ["cluster", "(?:topology)?", showCluster],
  ["jobs", "jobs", showJobs],
  ["jobs", "jobs/run", showRun],
  ["jobs", "jobs/(.+)@([\\w-]*)/edit", scoped(showRun)],
  ["jobs", "jobs/(.+)@([\\w-]*)(?:/([^/]*).*)?", scoped(showJob)],
  ["jobs", `jobs/(.+?)${TAB}`, showJobNamed],
  ["deployments", "deployments", showDeployments],
  ["deployments", "deployments/([^/]+)", showDeployment],
  ["allocations", "allocations", showAllocations],
  ["allocations", "allocations/([^/]+)(?:/.*)?", showAllocation],
  ["clients", "clients", showNodes],
  ["clients", "clients/([^/]+)(?:/.*)?", showNode],
  ["servers", "servers(?:/.*)?", showServers],
  ["evaluations", "evaluations", showEvaluations],
  ["variables", "variables(?:/path(?:/(.*))?)?", showVariables],
  ["variables", "variables/var/([^@]+)(?:@(.*))?", scoped(showVariable)],
  ["token", "settings/tokens", showToken],
].map(([section, pattern, page]) => ({ section, page, pattern: new RegExp(`^/ui/${pattern}/?$`) }));

function showMissing(view) {
  view.draw(() => [
    heading("No such page"),
    empty("Steppe has nothing at this address. ", h("a", { href: "/ui/jobs" }, "See the jobs")),
  ]);
}

export function resolve(path) {
  for (const { section, pattern, page } of ROUTES) {
    const match = pattern.exec(path);
    if (!match) continue;
    try {
      const params = match.slice(1).map((part) => decodeURIComponent(part ?? ""));
      return { section, page, params };
    } catch {
      break; // a broken %-escape
    }
  }
  return { section: "", page: showMissing, params: [] };
}
