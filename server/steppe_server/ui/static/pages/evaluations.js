// All evaluations, below the one that the address picks out.

import { url } from "../core/api.js";
import { setting } from "../core/location.js";
import { evaluationTable } from "../parts/evaluation-table.js";
import { failures } from "../parts/explanation.js";
import { evaluationLink, jobLink, jobOf, nodeLink } from "../parts/links.js";
import { ago, badge, body, card, code, facts, heading } from "../parts/widgets.js";

function details(evaluation) {
  const related = (id) => id && evaluationLink(id);
  return [
    card("Evaluation", body(facts({
      ID: code(evaluation.ID),
      Status: badge(evaluation.Status),
      Job: jobLink(jobOf(evaluation)),
      Trigger: evaluation.TriggeredBy,
      Node: evaluation.NodeID && nodeLink(evaluation.NodeID),
      Priority: evaluation.Priority,
      Result: evaluation.StatusDescription,
      Follows: related(evaluation.PreviousEval),
      "Followed by": related(evaluation.BlockedEval || evaluation.NextEval),
      Due: ago(evaluation.WaitUntil),
      Created: ago(evaluation.CreateTime),
    }))),
    failures("Left waiting", evaluation.FailedTGAllocs),
  ];
}

export function showEvaluations(view) {
  const id = setting("currentEval");
  view.live([{ path: "/v1/evaluations?namespace=*" }], (evaluations) => [
    heading("Evaluations"),
    id && view.part(url`/v1/evaluation/${id}`, details),
    card("All evaluations", evaluationTable(evaluations)),
  ]);
}
