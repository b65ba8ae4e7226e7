"""`steppe var`."""

from steppe_cli.commands.var import lock, store
from steppe_cli.flags import Group

command = Group(
    name="var",
    help="Keep configuration and secrets, and take locks.",
    commands=[store.put, store.get, store.list_variables, store.purge, lock.lock],
)
