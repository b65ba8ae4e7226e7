"""Why allocations found no node."""

import shlex
from collections.abc import Iterator, Mapping

from steppe_cli.output.terminal import echo
from steppe_cli.output.units import pluralize
from steppe_model.base import DEFAULT_NAMESPACE
from steppe_model.state.placement import PlacementMetrics


def reasons(metrics: PlacementMetrics) -> Iterator[str]:
    if metrics.members_fitting:
        yield (
            f"A gang starts whole, and there is room for at most {metrics.members_fitting:,}"
            f" of its {metrics.unplaced:,} members"
        )
    for each in metrics.quota_exhausted:
        yield f'Quota "{metrics.quota}": {each}'
    if not metrics.nodes_evaluated:
        yield "No nodes were eligible: none is ready in the job's datacenters and node pool"
    for datacenter, available in sorted(metrics.nodes_available.items()):
        if not available:
            yield f'No nodes are available in datacenter "{datacenter}"'
    for name, count in sorted(metrics.class_filtered.items()):
        yield f'Class "{name}": {pluralize(count, "node")} excluded by filter'
    for name, count in sorted(metrics.constraint_filtered.items()):
        yield f'Constraint "{name}": {pluralize(count, "node")} excluded by filter'
    if metrics.nodes_exhausted:
        yield f"Resources exhausted on {pluralize(metrics.nodes_exhausted, 'node')}"
    for name, count in sorted(metrics.class_exhausted.items()):
        yield f'Class "{name}" exhausted on {pluralize(count, "node")}'
    for name, count in sorted(metrics.dimension_exhausted.items()):
        yield f'Dimension "{name}" exhausted on {pluralize(count, "node")}'


def show_failures(failures: Mapping[str, PlacementMetrics], indent: str = "") -> None:
    for group, metrics in sorted(failures.items()):
        unplaced = pluralize(max(metrics.unplaced, 1), "allocation")
        echo(f'{indent}Task Group "{group}" (failed to place {unplaced}):', "yellow")
        for reason in reasons(metrics):
            echo(f"{indent}  * {reason}")


def point_to_explain(namespace: str, job_id: str, indent: str = "") -> None:
    echo(f"{indent}For what would place it: {job_command('explain', namespace, job_id)}")


def job_command(words: str, namespace: str, job_id: str) -> str:
    """A line to paste into a shell."""
    scope = [] if namespace == DEFAULT_NAMESPACE else [f"-namespace={namespace}"]
    return f"steppe job {words} {shlex.join([*scope, job_id])}"
