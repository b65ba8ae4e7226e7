"""Dry runs, and the differences between versions of a job."""

from steppe_model.api.jobs import JobPlan
from steppe_model.spec.changes import BlockDiff, FieldDiff
from steppe_model.state.placement import GroupWork
from steppe_nomad_json import Json
from steppe_nomad_json.allocations import allocation_stub
from steppe_nomad_json.evaluations import failures_json
from steppe_nomad_json.queue import queued_json
from steppe_nomad_json.values import time_text


def plan_json(plan: JobPlan, job_id: str) -> Json:
    return {
        "Diff": diff_json(plan.diff, job_id, plan.work),
        "Annotations": {
            "DesiredTGUpdates": {name: _work_json(work) for name, work in plan.work.items()},
            "PreemptedAllocs": [allocation_stub(alloc) for alloc in plan.preempted] or None,
        },
        "FailedTGAllocs": failures_json(plan.failures),
        "CreatedEvals": None,
        "NextPeriodicLaunch": time_text(plan.next_launch),
        "JobModifyIndex": plan.check_index,
        **({"Order": plan.order} if plan.order else {}),
        **({"Queued": queued_json(plan.queued)} if plan.queued else {}),
        "Warnings": "\n".join(plan.warnings),
        "Index": plan.index,
    }


def _work_json(work: GroupWork) -> Json:
    return {
        "Place": work.place,
        "Stop": work.stop,
        "Migrate": work.migrate,
        "InPlaceUpdate": work.in_place,
        "DestructiveUpdate": work.destructive,
        "Canary": work.canary,
        "Preemptions": work.preemptions,
        "Ignore": work.ignore,
        "Rerun": work.rerun,
    }


def diff_json(diff: BlockDiff, job_id: str, work: dict[str, GroupWork]) -> Json:
    """A group that has `work` is annotated with what each change forces."""
    changed = {block.name: block for block in diff.blocks if block.kind == "group"}
    groups = [
        _group_json(changed.get(name, BlockDiff(name=name)), work.get(name))
        for name in sorted(changed.keys() | work.keys())
    ]
    body = _block_json(diff)
    del body["Name"]
    return body | {"ID": job_id, "TaskGroups": groups or None}


def _group_json(diff: BlockDiff, work: GroupWork | None) -> Json:
    tasks = [
        _block_json(task) | {"Annotations": _task_annotations(task) if work else None}
        for task in diff.blocks
        if task.kind == "task"
    ]
    updates = _updates(work) if work else None
    body: Json = _block_json(diff) | {"Tasks": tasks or None, "Updates": updates}
    for field, field_body in zip(diff.fields, body["Fields"] or (), strict=True):
        if work and field.name == "Count":
            grows = int(field.new or 0) > int(field.old or 0)
            field_body["Annotations"] = ["forces create" if grows else "forces destroy"]
    return body


def _updates(work: GroupWork) -> dict[str, int]:
    counts = {
        "create": work.place,
        "destroy": work.stop,
        "migrate": work.migrate,
        "in-place update": work.in_place,
        "create/destroy update": work.destructive,
        "canary": work.canary,
        "ignore": work.ignore,
    }
    return {name: count for name, count in counts.items() if count}


def _task_annotations(task: BlockDiff) -> list[str] | None:
    edited = "create/destroy update" if task.destructive else "in-place update"
    effect = {"Added": "create", "Deleted": "destroy", "Edited": edited}.get(task.type)
    return [f"forces {effect}"] if effect else None


def _block_json(diff: BlockDiff) -> Json:
    return {
        "Type": diff.type,
        "Name": diff.name,
        "Fields": [_field_json(field) for field in diff.fields] or None,
        "Objects": [_block_json(block) for block in diff.blocks if block.kind == "object"] or None,
    }


def _field_json(field: FieldDiff) -> Json:
    return {
        "Type": field.type,
        "Name": field.name,
        "Old": field.old,
        "New": field.new,
        "Annotations": None,
    }
