// What each tab of a job's page shows.

import { jobUrl, url, write } from "../core/api.js";
import { h } from "../core/dom.js";
import { mebibytes, megahertz, number, sum } from "../core/format.js";
import { allocationTable, failedTask } from "../parts/allocation-table.js";
import { action } from "../parts/dialog.js";
import { diff } from "../parts/diff.js";
import { evaluationTable } from "../parts/evaluation-table.js";
import { explanation } from "../parts/explanation.js";
import { countsOf, jobTable, launchesJobs, outcomeOf, runsEverywhere } from "../parts/job-table.js";
import { allocationLink } from "../parts/links.js";
import { deploymentTable, isActive, rollout } from "../parts/rollout.js";
import { grid } from "../parts/table.js";
import { ago, body, callout, card, empty, facts, statusBar } from "../parts/widgets.js";

const ENDED_EVERY_MS = 30_000;

export const TABS = {
  "": { label: "Overview", draw: overview },
  deployments: {
    label: "Deployments",
    draw: (view, job) =>
      card("Deployments", view.part(jobUrl(job, "/deployments"), deploymentTable)),
  },
  evaluations: {
    label: "Evaluations",
    draw: (view, job) =>
      card("Evaluations", view.part(jobUrl(job, "/evaluations"), evaluationTable)),
  },
  versions: {
    label: "Versions",
    draw: (view, job) =>
      view.part(`${jobUrl(job, "/versions")}&diffs=true`, (history) => versions(job, history)),
  },
  definition: { label: "Definition", draw: definition },
};

function overview(view, job, summary) {
  const about = facts({
    Type: job.Type,
    Namespace: job.Namespace,
    Datacenters: job.Datacenters?.join(", "),
    "Node pool": job.NodePool,
    Priority: job.Priority,
    Version: job.Version,
    Schedule: job.Periodic && (job.Periodic.Specs?.join(", ") || job.Periodic.Spec),
    Submitted: ago(job.SubmitTime),
  });
  if (launchesJobs(job)) return [about, card("Launched jobs", launched(view, job))];
  const deployment = view.want({ path: jobUrl(job, "/deployment") }).value;
  const notable = deployment?.JobVersion === job.Version && deployment.Status === "failed";
  const outcome = outcomeOf(job, summary);
  const allocations = `${jobUrl(job, "/allocations")}&task_states=false`;
  return [
    about,
    ["waiting", "unplaced"].includes(outcome)
      && card(`Why it is ${outcome}`, body(explanation(view, job)), { tone: "warn" }),
    lastFailure(view, view.want({ path: allocations }).value ?? [], job),
    deployment && (isActive(deployment) || notable) && rollout(deployment),
    card("Groups", groups(job, summary)),
    card("Allocations", view.part(allocations, (all) => allocationTable(all, { without: "Job" }))),
  ];
}

function launched(view, job) {
  return view.part(url`/v1/jobs?namespace=${job.Namespace}&prefix=${`${job.ID}/`}`, (jobs) =>
    jobTable(jobs.filter((each) => each.ParentID === job.ID), {
      sort: "-Submitted",
      none: "Nothing has been launched yet.",
    }));
}

/** The cause of the newest failure that no other allocation has made good. */
function lastFailure(view, allocs, job) {
  // A replacement that started first and failed has no next allocation, even once another follows.
  const newest = new Map(allocs.map((each) => [each.Name, each]));
  const isReplaced = (each) =>
    each.NextAllocation || (each.DesiredStatus !== "run" && newest.get(each.Name) !== each);
  const alloc = allocs.findLast((each) =>
    each.ClientStatus === "failed" && !isReplaced(each) && each.JobVersion === job.Version);
  if (!alloc) return null;
  // It has ended, so it is not worth one of the page's few connections.
  const whole = view.want({ path: url`/v1/allocation/${alloc.ID}`, everyMs: ENDED_EVERY_MS }).value;
  const task = whole && failedTask(whole);
  const events = task && whole.TaskStates[task].Events.slice(-2)
    .map((event) => `${event.Type}: ${event.DisplayMessage}`);
  return callout("bad", "Allocation ", allocationLink(alloc.ID), " failed",
    task ? ` in task ${task}.\n${events.join("\n")}` : `. ${alloc.ClientDescription}`);
}

function groups(job, summary) {
  const asked = (group, field) => sum(group.Tasks, (task) => task.Resources?.[field] ?? 0);
  const cpu = (group) =>
    asked(group, "Cores") ? `${asked(group, "Cores")} cores` : megahertz(asked(group, "CPU"));
  const counts = ({ Name }) =>
    countsOf(Object.hasOwn(summary.Summary, Name) ? [summary.Summary[Name]] : []);
  return grid(job.TaskGroups, [
    { name: "Group", cell: (group) => group.Name },
    { name: "Count", cell: (group) => (runsEverywhere(job) ? "each node" : number(group.Count)) },
    { name: "Allocations", cell: (group) => statusBar(counts(group)), wide: true },
    { name: "Tasks", cell: (group) => group.Tasks.map((task) => task.Name).join(", ") },
    { name: "CPU", cell: cpu },
    { name: "Memory", cell: (group) => mebibytes(asked(group, "MemoryMB")) },
  ]);
}

function versions(job, { Versions, Diffs }) {
  const revert = ({ Version }) => action("Revert", {
    title: `Revert ${job.ID} to version ${Version}?`,
    text: "That version is submitted again, as a new one.",
    perform: async () => {
      const order = { JobVersion: Version, EnforcePriorVersion: job.Version };
      await write(jobUrl(job, "/revert"), order);
      return `${job.ID} was reverted to version ${Version}.`;
    },
  });
  return Versions.map((version, position) => card(`Version ${version.Version}`,
    Diffs?.[position] ? diff(Diffs[position]) : empty("The oldest version that is kept."),
    {
      aside: [
        h("span", { class: "muted" }, version.Stable && "stable · ", ago(version.SubmitTime),
          version.Author && ` · ${version.Author}`),
        version.Version !== job.Version && revert(version),
      ],
    }));
}

function definition(view, job) {
  const source = view.want({ path: `${jobUrl(job, "/submission")}&version=${job.Version}` }).value;
  const text = (content) => h("pre", { class: "source", tabindex: 0 }, content);
  return [
    source && card("Job file", text(source.Source)),
    card("As stored", text(JSON.stringify(job, (_, value) => value ?? undefined, 2))),
  ];
}
