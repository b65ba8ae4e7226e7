"""The `steppe` command. Each group is imported when it is named, to start quickly."""

import gc
import importlib
import io
import os
import sys
from collections.abc import Sequence
from typing import NoReturn

import click

from steppe_cli.framework.flags import Command, ExitStatusError, Group
from steppe_cli.output.terminal import print_error
from steppe_model.errors import SteppeError

_INTERRUPTED = 130
_GC_THRESHOLD = 200_000  # a command makes little garbage, so the GC seldom runs
_COMMANDS = {
    "agent": "Run a server, a node, or both.",
    "cluster": "Write the certificates and agent files of a secured cluster.",
    "playground": "Run a whole cluster on this machine, to try failures by hand.",
    "submit": "Run a command on the cluster, with no job file.",
    "job": "Plan, run, inspect and stop jobs.",
    "alloc": "Look into allocations: status, logs, files, exec.",
    "queue": "List the batch jobs that wait, with their estimated starts.",
    "top": "List tasks and nodes by what they use, beside what is reserved.",
    "history": "List what has ended: who ran it, why it ended and what it used.",
    "node": "Inspect, drain and label nodes.",
    "deployment": "Follow and steer rollouts.",
    "rebalance": "Move services to restore their spreads and affinities, or to empty nodes.",
    "eval": "Inspect the scheduler's evaluations.",
    "simulate": "Try a drain, an outage, more nodes or jobs on a copy of the cluster.",
    "service": "Read the service catalogue.",
    "var": "Keep configuration and secrets, and take locks.",
    "namespace": "Manage namespaces.",
    "quota": "Limit what namespaces may hold.",
    "acl": "Manage tokens and policies.",
    "server": "List the servers.",
    "monitor": "Follow the log of a server or a node.",
    "system": "Collect what has ended.",
    "operator": "Raft membership, snapshots and scheduler settings.",
    "completion": "Print a shell's completion script.",
    "version": "Print the version.",
}
_SHORTCUTS = {
    **{name: ("job", name) for name in ("init", "inspect", "plan", "run", "stop", "validate")},
    **{name: ("alloc", name) for name in ("exec", "fs", "logs")},
    "status": ("job", "status"),
}


class _Steppe(Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(_COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name in _SHORTCUTS:
            group, name = _SHORTCUTS[cmd_name]
            parent = self.get_command(ctx, group)
            assert isinstance(parent, click.Group)
            return parent.get_command(ctx, name)
        if cmd_name not in _COMMANDS:
            return None
        command: click.Command = importlib.import_module(f"steppe_cli.commands.{cmd_name}").command
        command.help = command.help or _COMMANDS[cmd_name]
        return command

    def summary(self, ctx: click.Context, name: str) -> str:
        return _COMMANDS[name]


steppe = _Steppe(
    "steppe",
    help="""Run services and batch work on a cluster, from Nomad's job files.

    \b
    To try it:
      steppe agent -dev
      steppe job init && steppe job run example.nomad.hcl

    STEPPE_ADDR lists the servers' rpc addresses (default 127.0.0.1:4647).""",
)


def run(arguments: Sequence[str]) -> int:
    """The exit status of one command line."""
    if list(arguments) in (["-v"], ["-version"], ["--version"]):
        arguments = ["version"]
    try:
        return int(steppe.main(arguments, "steppe", standalone_mode=False) or 0)
    except click.UsageError as error:
        print_error(error.format_message())
        if error.ctx is None:
            return 1
        print(f"See: {error.ctx.command_path} -help", file=sys.stderr)
        return error.ctx.command.error_status if isinstance(error.ctx.command, Command) else 1
    except ExitStatusError as error:
        print_error(str(error.__cause__))
        return error.status
    except SteppeError as error:
        print_error(str(error))
        return 1
    except click.Abort:
        return _INTERRUPTED


def main() -> NoReturn:
    os.environ.setdefault("GRPC_VERBOSITY", "NONE")  # each failure gets our own sentence
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace", line_buffering=True)
    if sys.argv[1:2] != ["agent"]:
        gc.set_threshold(_GC_THRESHOLD)
    status = run(sys.argv[1:])
    gc.freeze()  # or the interpreter's exit would walk every module
    sys.exit(status)
