"""`steppe job`. Start at `submit.py`, which has `run` and `plan`.

Scripts call it in loops, so only the module of the command named is imported.
"""

from importlib import import_module

import click

from steppe_cli.framework.flags import Group

_COMMANDS = {
    "run": "submit.run",
    "plan": "submit.plan",
    "validate": "submit.validate",
    "init": "example.init",
    "status": "read.status",
    "explain": "explain.explain",
    "inspect": "read.inspect",
    "history": "read.history",
    "allocs": "read.allocs",
    "outputs": "outputs.outputs",
    "deployments": "read.deployments",
    "stop": "change.stop",
    "retry": "retry.retry",
    "revert": "change.revert",
    "tag": "tag.tag",
    "scale": "change.scale",
    "scaling-events": "scaling_events.scaling_events",
    "eval": "change.evaluate",
    "dispatch": "change.dispatch",
    "periodic": "change.periodic",
    "promote": "change.promote",
    "restart": "restart.restart",
}


class _Job(Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(_COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in _COMMANDS:
            return None
        module, name = _COMMANDS[cmd_name].split(".")
        found: click.Command = getattr(import_module(f"{__name__}.{module}"), name)
        return found


command = _Job(name="job")
