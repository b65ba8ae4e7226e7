"""`steppe job explain`."""

import click

from steppe_cli.framework import find
from steppe_cli.framework.common_flags import connected, json_flag
from steppe_cli.framework.flags import Command, argument, option
from steppe_cli.framework.session import Session
from steppe_cli.output.terminal import echo, heading, show_json, table
from steppe_cli.output.units import pluralize
from steppe_cli.views.queue import show_place, show_shares
from steppe_model.api.explanations import EXPLAIN, ExplainRequest
from steppe_model.spec.job import StoredJob
from steppe_model.state.explanation import GroupExplanation, NodeJudgement
from steppe_nomad_json.explanations import explanation_json


@click.command(cls=Command)
@argument("job")
@option("node", "NODE", "Show every verdict and score for this node instead.")
@json_flag
@connected
def explain(session: Session, job: str, node: str | None, as_json: bool) -> None:
    """Say why a job waits: its place in the queue, or the smallest change that would place it.

    \b
    Examples:
      steppe job explain web
      steppe job explain -node node-7 web
    """
    stored = find.job(session, job)
    namespace, job_id = stored.key
    named = find.node(session, node) if node else None
    found = session.call(EXPLAIN, ExplainRequest(job_id, namespace, named.id if named else ""))
    if as_json:
        show_json(explanation_json(found))
    elif named:
        for result in found.node:
            _show_node_result(result, named.facts.name)
    elif found.queued and found.queued.waits_its_turn:
        show_place(found.queued, found.notes)
        for group in found.groups:
            _show_refusals(group)
            if group.suggestion:  # of a quota
                echo(f"To place it: {group.suggestion}", "green")
        show_shares([found.share] if found.share else [])
    elif found.groups or found.notes:
        if found.queued and found.queued.position:
            echo(found.queued.reason)
        for note in found.notes:
            echo(note)
        for group in found.groups:
            _show_group(group)
    else:
        _show_no_wait(stored)


def _show_no_wait(stored: StoredJob) -> None:
    name = stored.job.id
    if stored.stop:
        echo(f'Job "{name}" is stopped, so it asks for no node.')
    elif stored.job.launches_children:
        echo(
            f'Job "{name}" only launches other jobs. Explain one of those; `job status` lists them.'
        )
    else:
        echo(f'No allocation of job "{name}" lacks a node now.')
        echo("If a rollout has halted, or a retry is not yet due, `steppe job status` says so.")


def _show_refusals(group: GroupExplanation) -> None:
    waiting = f"{pluralize(group.waiting, 'allocation')} with no place"
    heading(f'Group "{group.group}" has {waiting if group.waiting else "no node that qualifies"}')
    if group.members_fitting is not None:
        fitting = f"{group.members_fitting:,} of its {group.waiting:,} members"
        echo(f"A gang starts whole, and {fitting} would fit now.")
    refusals = ((each.rule, each.nodes, each.detail) for each in group.refusals)
    no_nodes = "The cluster has no nodes. `steppe agent -client` starts one."
    table("Refused By|Nodes|Detail", refusals, empty=no_nodes)


def _show_group(group: GroupExplanation) -> None:
    _show_refusals(group)
    if not group.refusals:
        return
    if group.near_misses:
        echo()
        table("Nearest Miss|Detail", ((each.node_name, each.detail) for each in group.near_misses))
    echo()
    if group.suggestion:
        echo(f"To place it: {group.suggestion}", "green")
    elif not group.refusals[0].detail:
        echo("Details and a suggestion need the right to read nodes.")
    else:
        echo("No single change was found that would place it.")


def _show_node_result(result: NodeJudgement, node_name: str) -> None:
    heading(f'Group "{result.group}" on node "{node_name}", which runs {result.running} of it')
    verdicts = result.verdicts
    rows = ((each.rule, "passes" if each.passed else "refuses", each.detail) for each in verdicts)
    table("Rule|Verdict|Detail", rows)
    if result.score:
        echo()
        terms = {"final": result.score.final, **result.score.terms}.items()
        table("Score|Value", ((name.replace("_", " "), f"{value:.3f}") for name, value in terms))
