"""`steppe job`."""

from steppe_cli.commands.job import change, example, explain, read, restart, submit
from steppe_cli.flags import Group

command = Group(
    name="job",
    help="Plan, run, inspect and stop jobs.",
    commands=[
        submit.run,
        submit.plan,
        submit.validate,
        example.init,
        read.status,
        explain.explain,
        read.inspect,
        read.history,
        read.allocs,
        read.deployments,
        change.stop,
        change.revert,
        change.scale,
        change.evaluate,
        change.dispatch,
        change.periodic,
        change.promote,
        restart.restart,
    ],
)
