// The jobs that wait, each with its explanation.

import { h } from "../core/dom.js";
import { number } from "../core/format.js";
import { explanation } from "./explanation.js";
import { outcomeOf } from "./job-table.js";
import { jobLink } from "./links.js";
import { body, card, muted } from "./widgets.js";

// Each costs the server a run of the scheduler. A job's own page always explains it.
const MAX_EXPLAINED = 3;

export function waitingJobs(view, jobs) {
  const waiting = jobs
    .filter((job) => outcomeOf(job) === "waiting")
    .sort((a, b) => b.Priority - a.Priority || b.SubmitTime - a.SubmitTime);
  if (!waiting.length) return null;
  const all = h("a", { href: "/ui/jobs?status=waiting" }, `See all ${number(waiting.length)}`);
  return card("Why jobs are waiting", waiting.slice(0, MAX_EXPLAINED).map((job) =>
    body(explanation(view, job, () => [jobLink(job), muted(" / ")]))),
  { tone: "warn", aside: waiting.length > MAX_EXPLAINED && all });
}
