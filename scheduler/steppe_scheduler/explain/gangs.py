"""Where the members of a gang that would fit leave no place for the next."""

from collections.abc import Iterator

from steppe_model.spec.topology import SAME_PROPERTY
from steppe_scheduler.explain.checks import Check, SingleCheck
from steppe_scheduler.feasibility.columns import Columns, Ints
from steppe_scheduler.group_spec import GroupSpec


def gang_checks(spec: GroupSpec, columns: Columns, members: Ints) -> Iterator[Check]:
    """`members` says by row how many would fit."""
    if not members.any():
        return
    row = int(members.argmax())
    for target in spec.required_properties:
        column, value = columns.column(target), target.of(columns.nodes[row])
        yield SingleCheck(
            f"{SAME_PROPERTY} {target.text}",
            column.codes == column.codes[row],
            f'not in "{value}", which has room for the most members',
            f'in "{value}"',
        )
    if any(port.static for port in spec.demand.ports):
        refusal = "another member would hold the static port"
        yield SingleCheck("static port", members == 0, refusal, "no other member would hold it")
