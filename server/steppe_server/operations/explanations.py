"""Explaining why a job waits."""

from msgspec.structs import replace

from steppe_fsm.store.lookup import find, find_job
from steppe_model.api import explanations
from steppe_model.api.explanations import ExplainRequest, Explanation
from steppe_model.state.explanation import GroupExplanation, Refusal
from steppe_scheduler.admission.notes import queue_notes
from steppe_scheduler.explain.explainer import Finding
from steppe_server.operations.queue import place_in_queue, visible_shares
from steppe_server.operations.registry import Context, unary


@unary(explanations.EXPLAIN)
async def explain(context: Context, request: ExplainRequest) -> Explanation:
    store, key = context.store, (request.namespace, request.id)
    index = await store.row_ready(request.read, store.state.jobs, key)
    rights = context.identity.rights  # after the wait, in which a policy may have changed
    version = find_job(store.state, key)
    if request.node_id:
        rights.require("node", "", "read")
        find(store.state.nodes, request.node_id, "node")
    queued = await place_in_queue(context, key) if version.job.type == "batch" else None
    explainer = context.scheduler.explainer(version, store.now(), request.node_id)
    explainer.suggests = not (queued and queued.waits_its_turn)
    while await context.pacer.run(explainer.step):
        pass
    sees_nodes = rights.allows("node", "", "read")
    groups = (each.explanation if sees_nodes else _counts_only(each) for each in explainer.findings)
    occupancy = context.scheduler.occupancy
    occupancy.refresh()
    notes = queue_notes(occupancy, version.job, store.now(), lacks_nodes=bool(explainer.findings))
    shares = visible_shares(context) if queued else ()
    share = next((each for each in shares if each.namespace == request.namespace), None)
    judgements = tuple(explainer.judgements)
    return Explanation(tuple(groups), judgements, index, tuple(notes), queued, share)


def _counts_only(finding: Finding) -> GroupExplanation:
    """A constraint would otherwise read out any node's attributes for whoever may submit a job."""
    if not finding.tells_of_nodes:
        return finding.explanation
    refusals = tuple(Refusal(each.rule, each.nodes) for each in finding.explanation.refusals)
    return replace(finding.explanation, refusals=refusals, near_misses=(), suggestion="")
