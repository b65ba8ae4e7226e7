// All jobs. Those that a periodic or parameterized job launched are on their parent's page.

import { h } from "../core/dom.js";
import { jobTable, outcomeOf } from "../parts/job-table.js";
import { waitingJobs } from "../parts/waiting.js";
import { card, heading } from "../parts/widgets.js";

export const JOBS = { path: "/v1/jobs?namespace=*" };

export const runLink = () => h("a", { class: "button primary", href: "/ui/jobs/run" }, "Run a job");

export function showJobs(view) {
  view.live([JOBS], (jobs) => {
    const names = new Set(jobs.map((job) => `${job.Namespace} ${job.ID}`));
    const listed = jobs.filter((job) =>
      !names.has(`${job.Namespace} ${job.ParentID}`) || outcomeOf(job) === "waiting");
    return [
      heading("Jobs", { actions: runLink() }),
      card("All jobs", jobTable(listed, { none: "No jobs yet." })),
      waitingJobs(view, jobs),
    ];
  });
}
