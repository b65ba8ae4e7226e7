// Lists evaluations.

import { evaluationLink, jobLink, jobOf } from "./links.js";
import { table } from "./table.js";
import { ago, badge } from "./widgets.js";

function result(evaluation) {
  const groups = Object.keys(evaluation.FailedTGAllocs ?? {});
  return groups.length ? `No place for ${groups.join(", ")}` : evaluation.StatusDescription;
}

export function evaluationTable(evaluations) {
  return table(evaluations, [
    { name: "ID", value: (e) => e.ID, cell: (e) => evaluationLink(e.ID) },
    { name: "Job", value: (e) => e.JobID, cell: (e) => jobLink(jobOf(e)) },
    { name: "Status", value: (e) => e.Status, cell: (e) => badge(e.Status), facet: true },
    { name: "Trigger", value: (e) => e.TriggeredBy, facet: true },
    { name: "Result", value: result, wide: true },
    { name: "Created", value: (e) => e.CreateTime, cell: (e) => ago(e.CreateTime) },
  ], { noun: "evaluations", sort: "-Created" });
}
