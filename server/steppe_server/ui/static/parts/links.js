// Links to the pages of jobs, allocations, nodes, deployments and evaluations.

import { url } from "../core/api.js";
import { h } from "../core/dom.js";
import { shortId } from "../core/format.js";

export const jobPage = (job, tab = "") =>
  url`/ui/jobs/${job.ID}@${job.Namespace}` + (tab && `/${tab}`);
export const nodePage = (id) => url`/ui/clients/${id}`;

/** The job that an allocation, a deployment or an evaluation belongs to. */
export const jobOf = (record) => ({ ID: record.JobID, Namespace: record.Namespace });

const idLink = (href, id) => h("a", { href, class: "id", title: id }, shortId(id));

export const jobLink = (job) => h("a", { href: jobPage(job) }, job.ID);
export const nodeLink = (id, name) => h("a", { href: nodePage(id) }, name || shortId(id));
export const allocationLink = (id) => idLink(url`/ui/allocations/${id}`, id);
export const deploymentLink = (id) => idLink(url`/ui/deployments/${id}`, id);
export const evaluationLink = (id) => idLink(url`/ui/evaluations?currentEval=${id}`, id);
