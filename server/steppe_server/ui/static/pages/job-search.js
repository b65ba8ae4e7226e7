// Finds the job in an address that has no namespace, such as the CLI prints for a deployment.

import { url } from "../core/api.js";
import { redirect, setting } from "../core/location.js";
import { jobTable } from "../parts/job-table.js";
import { jobPage } from "../parts/links.js";
import { card, empty, heading } from "../parts/widgets.js";

export function showJobNamed(view, id, tab) {
  const path = url`/v1/jobs?namespace=${setting("namespace") || "*"}&prefix=${id}`;
  view.live([{ path }], (jobs) => {
    const named = jobs.filter((job) => job.ID === id);
    if (!named.length) return [heading("Not found"), empty(`There is no job "${id}".`)];
    if (named.length > 1) return [heading(id), card("In several namespaces", jobTable(named))];
    queueMicrotask(() => redirect(jobPage(named[0], tab)));
    return [];
  });
}
