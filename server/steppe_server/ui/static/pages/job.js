// One job: its heading and actions, over one of its tabs.

import { jobUrl, write } from "../core/api.js";
import { h } from "../core/dom.js";
import { navigate } from "../core/location.js";
import { action, checkbox } from "../parts/dialog.js";
import { launchesJobs, outcomeOf } from "../parts/job-table.js";
import { jobLink, jobPage } from "../parts/links.js";
import { badge, heading } from "../parts/widgets.js";
import { TABS } from "./job-tabs.js";

async function stop(job, purge) {
  await write(`${jobUrl(job)}&purge=${purge}`, {}, "DELETE");
  if (purge) navigate("/ui/jobs");
  return `${job.ID} was ${purge ? "purged" : "stopped"}.`;
}

function actions(job) {
  const edit = { class: "button", href: jobPage(job, "edit") };
  return [
    job.Periodic && launchesJobs(job) && !job.Stop && action("Launch now", {
      title: `Launch ${job.ID} now?`,
      text: "One run starts at once, apart from the schedule.",
      perform: () => write(jobUrl(job, "/periodic/force")).then(() => `${job.ID} was launched.`),
    }),
    !job.ParentID && h("a", edit, job.Stop ? "Run again" : "Edit"),
    job.Stop
      ? action("Purge", {
        tone: "danger",
        title: `Purge ${job.ID}?`,
        text: "The job and its versions are forgotten. This cannot be undone.",
        perform: () => stop(job, true),
      })
      : action("Stop", {
        tone: "danger",
        title: `Stop ${job.ID}?`,
        text: "All its allocations are stopped.",
        fields: () => checkbox("purge", "Also purge the job and its versions"),
        perform: (fields) => stop(job, fields.has("purge")),
      }),
  ];
}

export function showJob(view, target, tab) {
  // Nomad has more tabs, and their addresses lead to the overview.
  const current = Object.hasOwn(TABS, tab) ? tab : "";
  view.live([{ path: jobUrl(target) }, { path: jobUrl(target, "/summary") }], (job, summary) => [
    heading(job.ID, {
      above: [
        h("a", { href: "/ui/jobs" }, "Jobs"),
        job.ParentID && jobLink({ ID: job.ParentID, Namespace: job.Namespace }),
      ],
      badges: badge(outcomeOf(job, summary)),
      actions: actions(job),
    }),
    h("nav", { class: "tabs", "aria-label": "Job" }, Object.entries(TABS).map(([name, { label }]) =>
      h("a", { href: jobPage(job, name), "aria-current": name === current && "page" }, label))),
    TABS[current].draw(view, job, summary),
  ]);
}
