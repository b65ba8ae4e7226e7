"""`steppe acl`."""

from steppe_cli.commands.acl import policy, token
from steppe_cli.flags import Group

command = Group(
    "acl",
    commands=[token.bootstrap, policy.policy, token.token],
)
