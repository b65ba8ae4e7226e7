"""Explanations as JSON."""

from steppe_model.api.explanations import Explanation
from steppe_model.state.explanation import GroupExplanation, NodeJudgement
from steppe_model.state.placement import Score
from steppe_nomad_json import Json
from steppe_nomad_json.queue import queued_json, share_json


def explanation_json(found: Explanation) -> Json:
    return {
        "Groups": list(map(_group, found.groups)),
        "Node": list(map(_judgement, found.node)),
        "Notes": list(found.notes),
        "Queued": queued_json(found.queued) if found.queued else None,
        "Share": share_json(found.share) if found.share else None,
    }


def _group(group: GroupExplanation) -> Json:
    return {
        "Group": group.group,
        "Waiting": group.waiting,
        "Refusals": [
            {"Rule": each.rule, "Nodes": each.nodes, "Detail": each.detail}
            for each in group.refusals
        ],
        "NearMisses": [
            {"NodeID": each.node_id, "NodeName": each.node_name, "Detail": each.detail}
            for each in group.near_misses
        ],
        "Suggestion": group.suggestion,
        "MembersFitting": group.members_fitting,
    }


def _judgement(judgement: NodeJudgement) -> Json:
    return {
        "Group": judgement.group,
        "Running": judgement.running,
        "Verdicts": [
            {"Rule": each.rule, "Passed": each.passed, "Detail": each.detail}
            for each in judgement.verdicts
        ],
        "Score": _score(judgement.score) if judgement.score else None,
    }


def _score(score: Score) -> Json:
    return {
        "Final": score.final,
        "Fit": score.fit,
        "SameGroup": score.same_group,
        "Reschedule": score.reschedule,
        "Affinity": score.affinity,
        "Spread": score.spread,
        **score.other_terms,
    }
