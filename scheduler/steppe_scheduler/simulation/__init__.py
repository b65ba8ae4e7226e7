"""What if: the real state machine and scheduler, run ahead on a copy of the state.

Start with `simulate`, below. `replay.py` runs a site's log on an empty cluster instead.
"""

from dataclasses import dataclass

from msgspec.structs import replace

from steppe_fsm import arguments, commands
from steppe_fsm.store.state import State
from steppe_model.base import HOUR, JobKey
from steppe_model.errors import InvalidError, NotFoundError, suggestion
from steppe_model.spec.job import Job
from steppe_model.state.node import Drain, Node
from steppe_scheduler.cluster.clone_node import clone_node
from steppe_scheduler.simulation.forecast import Forecast, Moment, compare
from steppe_scheduler.simulation.sandbox import Sandbox

__all__ = ["MAX_ADDED_NODES", "Forecast", "Scenario", "simulate"]

MAX_ADDED_NODES = 10_000
DRAIN_DEADLINE = HOUR  # as `node drain` has by default


@dataclass(frozen=True)
class Scenario:
    """What happens, in this order. A node is given by its name or the start of its id."""

    add_nodes: int = 0
    like: str = ""
    lost_datacenters: tuple[str, ...] = ()
    drained_nodes: tuple[str, ...] = ()
    jobs: tuple[Job, ...] = ()  # valid, with their defaults filled in


def simulate(state: State, scenario: Scenario) -> Forecast:
    """`state` is used up. The same state and scenario always give the same forecast."""
    model = _find_node(state, scenario.like) if scenario.add_nodes else None
    drained = dict.fromkeys(_find_node(state, name).id for name in scenario.drained_nodes)
    _check_datacenters(state, scenario.lost_datacenters)
    if model and model.facts.datacenter in scenario.lost_datacenters:
        raise InvalidError(
            f'Copies of "{model.facts.name}" would be lost with its datacenter;'
            " copy a node of another."
        )

    # What is under way already is not the scenario's doing.
    sandbox = Sandbox(state)
    sandbox.run()
    before = Moment.of(sandbox)

    if model:
        for number in range(1, scenario.add_nodes + 1):
            sandbox.apply(
                commands.RegisterNode(sandbox.new_id(), b"", clone_node(model.facts, number))
            )
        sandbox.run()
    lost = (n.id for n in state.nodes.values() if n.facts.datacenter in scenario.lost_datacenters)
    sandbox.apply(commands.MarkSilent(tuple(sorted(lost))))
    for node_id in drained:
        sandbox.apply(commands.SetDrain(arguments.SetDrain(node_id, Drain(DRAIN_DEADLINE))))
    sandbox.run()
    submitted = {_submit(sandbox, job) for job in scenario.jobs}
    return compare(state, before, Moment.of(sandbox), submitted)


def _submit(sandbox: Sandbox, job: Job) -> JobKey:
    """Of a periodic or parameterized job, one launch runs, as in its plan."""
    if job.launches_children:
        sandbox.apply(commands.RegisterJob(job))
        job = replace(job, id=f"{job.id}/next-launch", periodic=None, parameterized=None)
    sandbox.apply(commands.RegisterJob(job))
    sandbox.run()
    while sandbox.promote(job.key):
        sandbox.run()
    return job.key


def _find_node(state: State, name: str) -> Node:
    nodes = state.nodes.values()
    named = [each for each in nodes if each.facts.name == name]
    found = [each for each in named if each.status != "down"] or named
    found = found or [each for each in nodes if name and each.id.startswith(name.lower())]
    if not found:
        hint = suggestion(name, (each.facts.name for each in nodes))
        raise NotFoundError(
            f'No node is named "{name}" or has an id that starts with that{hint or "."}'
        )
    if len(found) > 1:
        raise InvalidError(f'"{name}" matches {len(found)} nodes; give more of the id.')
    return found[0]


def _check_datacenters(state: State, names: tuple[str, ...]) -> None:
    known = sorted({name for _, name in state.indexes.datacenters})
    for name in names:
        if name not in known:
            raise NotFoundError(
                f'No node is in datacenter "{name}"{suggestion(name, known) or "."}'
            )
