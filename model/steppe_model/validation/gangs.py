"""What cannot hold together with `gang = true`, and what needs it."""

from collections.abc import Iterator

from steppe_model.errors import quoted
from steppe_model.spec.job import DisconnectPolicy, Group, Job
from steppe_model.spec.topology import SAME_PROPERTY
from steppe_model.state.allocation import MASTER_PORT
from steppe_model.validation.limits import MAX_GANG
from steppe_model.validation.place import Place


def check_gangs(job: Job, at: Place) -> None:
    gangs = {group.name for group in job.groups if group.gang}
    plain = next((group for group in job.groups if not group.gang), None)
    if plain:
        _refuse_same_property(job, plain, at)
    if gangs:
        _refuse_balance(job, at)
    for group, place in at.each("groups", job.groups):
        if group.gang:
            _check_gang(job, group, place)
        else:
            _refuse_same_property(group, group, place)
        for each, at_dependency in place.each("depends_on", group.depends_on):
            if each.condition == "index" and (group.gang or each.name in gangs):
                at_dependency.wrong(
                    'a gang starts and succeeds whole, so the condition "index" cannot hold;'
                    ' use "succeeded"'
                )


def _uses_of(operator: str, owner: Job | Group, at: Place) -> Iterator[Place]:
    for constraint, place in at.each("constraints", owner.constraints):
        if constraint.operator == operator and constraint.value != "false":
            yield place
    for affinity, place in at.each("affinities", owner.affinities):
        if affinity.operator == operator:
            yield place


def _refuse_same_property(owner: Job | Group, plain: Group, at: Place) -> None:
    for place in _uses_of(SAME_PROPERTY, owner, at):
        place.wrong(f"{SAME_PROPERTY} is for gangs, and group {quoted(plain.name)} is not one")


def _refuse_balance(owner: Job | Group, at: Place) -> None:
    for place in _uses_of("balance_datacenters", owner, at):
        place.wrong("balance_datacenters moves single allocations, so it cannot hold for a gang")


def _check_gang(job: Job, group: Group, at: Place) -> None:
    if job.runs_on_every_node:
        (at / "gang").wrong(f'gang is for jobs of type "batch" or "service", not "{job.type}"')
    if group.count > MAX_GANG:
        (at / "count").wrong(f"a gang has at most {MAX_GANG:,} members, not {group.count:,}")
    if group.max_running:
        (at / "max_running").wrong("a gang's members all run at once, so it takes no max_running")
    if group.max_failures is not None:
        (at / "max_failures").wrong("a gang fails whole, so it takes no max_failures")
    _refuse_balance(group, at)
    _check_replacement(group, at)
    if group.disconnect:
        _check_disconnect(group.disconnect, at / "disconnect")
    for port, place in (at / "network").each("ports", group.network.ports if group.network else ()):
        if port.label == MASTER_PORT:
            (place / "label").wrong(f"a gang is given the port {quoted(MASTER_PORT)} by itself")
    for task, place in at.each("tasks", group.tasks):
        if task.restart != group.restart:
            (place / "restart").wrong("a gang restarts whole, so restart belongs in its group")


def _check_replacement(group: Group, at: Place) -> None:
    if group.update and group.update.canary:
        (at / "update" / "canary").wrong("a gang is replaced whole, so it takes no canary")
    for block, policy in (("update", group.update), ("migrate", group.migrate)):
        if policy and 1 < policy.max_parallel < group.count:
            (at / block / "max_parallel").wrong(
                f"a gang is replaced whole, so max_parallel cannot be {policy.max_parallel:,}"
                f" of its {group.count:,} members"
            )


def _check_disconnect(policy: DisconnectPolicy, at: Place) -> None:
    if policy.lost_after and policy.replace:
        (at / "lost_after").wrong(
            "a gang's member can have no stand-in, so lost_after needs replace = false"
        )
    if policy.reconcile != DisconnectPolicy().reconcile:
        (at / "reconcile").wrong("a gang's member can have no stand-in, so it takes no reconcile")
