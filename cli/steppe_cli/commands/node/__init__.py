"""`steppe node`."""

from steppe_cli.commands.node import drain, meta, pool, status
from steppe_cli.flags import Group

command = Group(
    name="node",
    commands=[status.status, drain.drain, drain.eligibility, meta.meta, pool.pool],
)
