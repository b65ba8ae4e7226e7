// Why a job waits: the scheduler's own explanation, or the counts of a plan or an evaluation.

import { jobUrl } from "../core/api.js";
import { h } from "../core/dom.js";
import { count } from "../core/format.js";
import { nodeLink } from "./links.js";
import { body, card, muted } from "./widgets.js";

const EXPLAIN_EVERY_MS = 5000;

/** The groups of one waiting job, kept current for as long as `view` draws them. */
export function explanation(view, job, prefix = () => null) {
  const { value, error } = view.want({ path: jobUrl(job, "/explain"), everyMs: EXPLAIN_EVERY_MS });
  const note = (text) => h("p", {}, prefix(), muted(text));
  if (error) return note(`No explanation: ${error.message}`);
  if (!value) return note("Asking the scheduler…");
  const notes = value.Queued?.Position ? [place(value.Queued), ...value.Notes] : value.Notes;
  if (!value.Groups.length) return note(notes.join(" ") || "Nothing stands in its way now.");
  return [...value.Groups.map((group) => waitingGroup(group, prefix())), ...notes.map(note)];
}

function place({ Position, Cause, Reason, EstimatedStart }) {
  if (Cause === "cannot_fit") return Reason;
  const start = EstimatedStart ? new Date(EstimatedStart).toLocaleString() : "unknown";
  return `Queued at position ${Position}. ${Reason} Estimated start: ${start}.`;
}

function waitingGroup({ Group, Waiting, Refusals, NearMisses, Suggestion }, prefix) {
  const refusal = ({ Rule, Nodes, Detail }) =>
    h("li", {}, h("span", { class: "lead" }, count(Nodes, "node")),
      h("span", {}, h("strong", {}, Rule), muted(": ", Detail)));
  const miss = ({ NodeID, NodeName, Detail }) =>
    h("li", {}, h("span", { class: "lead" }, nodeLink(NodeID, NodeName)), muted(Detail));
  const list = (title, items, item) =>
    items?.length > 0 && h("div", {}, h("h4", {}, title), h("ul", {}, items.map(item)));
  const lack = Waiting ? `has ${count(Waiting, "allocation")} with no place` : "suits no node";
  return h("div", { class: "why" },
    h("h3", {}, prefix, Group, " ", muted(lack)),
    h("div", { class: "reasons" },
      list("Refused", Refusals.toSorted((a, b) => b.Nodes - a.Nodes), refusal),
      list("Nearest misses", NearMisses, miss)),
    Suggestion && h("p", { class: "suggestion" }, h("strong", {}, "To place it"), Suggestion));
}

/** `FailedTGAllocs` of a plan or an evaluation. */
export function failures(title, groups) {
  const counted = (counts, Detail) =>
    Object.entries(counts ?? {}).map(([Rule, Nodes]) => ({ Rule, Nodes, Detail }));
  return groups && card(title, body(Object.entries(groups).map(([Group, metrics]) =>
    waitingGroup({
      Group,
      Waiting: metrics.CoalescedFailures + 1,
      Refusals: [
        ...(metrics.QuotaExhausted ?? []).map((Detail) =>
          ({ Rule: "quota", Nodes: metrics.NodesEvaluated - metrics.NodesFiltered, Detail })),
        ...counted(metrics.ConstraintFiltered, "not met"),
        ...counted(metrics.DimensionExhausted, "exhausted"),
      ],
      Suggestion: !metrics.NodesEvaluated && "Add a ready node to the job's datacenters and pool.",
    }))), { tone: "warn" });
}
