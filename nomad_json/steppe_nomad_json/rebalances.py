"""Rebalances as JSON. Nomad has none."""

from steppe_model.api.rebalances import RebalancePlan
from steppe_model.state.rebalance import Rebalance, RebalanceMove
from steppe_nomad_json import Json
from steppe_nomad_json.values import time_text


def rebalance_plan_json(plan: RebalancePlan, compact: bool) -> Json:
    unmoved = [
        {"Namespace": it.namespace, "JobID": it.job_id, "TaskGroup": it.group, "Reason": it.reason}
        for it in plan.unmoved
    ]
    return {
        "Compact": compact,
        "Moves": list(map(planned_move_json, plan.moves)),
        "Unmoved": unmoved,
        "Partial": plan.partial,
        "Notes": list(plan.notes),
    }


def planned_move_json(move: RebalanceMove) -> Json:
    return {
        "Namespace": move.namespace,
        "JobID": move.job_id,
        "TaskGroup": move.group,
        "Index": move.index,
        "FromNodeID": move.from_node_id,
        "FromNodeName": move.from_node_name,
        "ToNodeID": move.to_node_id,
        "ToNodeName": move.to_node_name,
        "Reason": move.reason,
    }


def _move_json(move: RebalanceMove) -> Json:
    outcome = {"Status": move.status, "Description": move.description, "AllocID": move.alloc_id}
    return planned_move_json(move) | outcome


def rebalance_json(rebalance: Rebalance) -> Json:
    return {
        "ID": rebalance.id,
        "Status": rebalance.status,
        "Compact": rebalance.compact,
        "Automatic": rebalance.automatic,
        "Failures": rebalance.failures,
        "Moves": list(map(_move_json, rebalance.moves)),
        "CreateTime": time_text(rebalance.create_time),
        "ModifyTime": time_text(rebalance.modify_time),
        "CreateIndex": rebalance.create_index,
        "ModifyIndex": rebalance.modify_index,
    }
