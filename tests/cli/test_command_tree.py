"""What holds for every command: help, examples, a place in the manual, and -json on reads."""

import json
import re
import shlex

import click
import pytest

from steppe_cli.main import run, steppe
from tests.cli.helpers import run_job
from tests.support.needs import ROOT


def leaves(group=steppe, path=()):
    context = click.Context(group)
    for name in group.list_commands(context):
        command = group.get_command(context, name)
        if isinstance(command, click.Group):
            yield from leaves(command, (*path, name))
        else:
            yield " ".join((*path, name)), command


COMMANDS = dict(leaves())

# Every other command is a read. `job validate` prints no result; its -json is Nomad's, for input.
ACTS = re.compile(
    r"agent|playground|submit|completion|quota init|system gc|cluster .*"
    r"|.* (apply|delete|promote|restart|stop|unset)"
    r"|job (run|validate|init|retry|revert|scale|eval|dispatch|periodic force)"
    r"|alloc (exec|signal)|node (drain|eligibility|purge)|deployment (pause|resume|fail)"
    r"|var (put|purge|lock)|operator (raft (?!list).*|snapshot (save|restore)|scheduler set-config)"
    r"|operator adopt-nodes"
)
READS = [path for path in COMMANDS if not ACTS.fullmatch(path)]


def test_every_command_has_help_and_is_documented(capsys):
    manual = (ROOT / "docs/cli.md").read_text()
    assert len(COMMANDS) > 60
    for path in COMMANDS:
        assert run([*path.split(), "-help"]) == 0
        assert f"Usage: steppe {path} [FLAGS]" in capsys.readouterr().out
        assert f"`{path}" in manual


def test_a_group_lists_whole_sentences(capsys):
    for group in {path.rpartition(" ")[0] for path in COMMANDS}:
        assert run([*group.split(), "-help"]) == 0
        summary, _, listing = capsys.readouterr().out.partition("Commands:")
        assert summary.strip().endswith((".", ")."))
        assert "..." not in listing


def test_every_command_has_examples_that_parse():
    for path, command in COMMANDS.items():
        examples = re.findall(rf"steppe {path}\b([^|>)#\n]*)", command.help.partition("\b")[2])
        assert examples, path
        for example in examples:
            command.make_context(path, shlex.split(example)).close()


def test_every_read_has_a_json_flag():
    assert len(READS) > 35
    assert [
        path for path in READS if "as_json" not in {p.name for p in COMMANDS[path].params}
    ] == []


@pytest.fixture(scope="module")
def arguments(dev):
    """What each read needs after its name. Those of ACLs are in test_security.py."""
    run_job(dev, "read", script="echo hi; sleep 600")
    (allocation,) = dev.wait("read", "running")
    dev.cli("var", "put", "read", "a=1")
    dev.cli("operator", "snapshot", "save", "read.snap")
    dev.cli("quota", "apply", "-", stdin='name = "read"')
    yield {
        "job plan|simulate": "job.hcl",
        "job outputs": "read fetched",
        "rebalance": "-dry-run",
        "job .*|var get|service info|quota (status|inspect)": "read",
        "alloc .*": allocation.id[:8],
        "deployment status": allocation.deployment_id[:8],
        "eval status": allocation.eval_id[:8],
        "node pool (?!list).*|namespace status": "default",
        "operator snapshot inspect": "read.snap",
        ".*": "",
    }
    dev.cli("job", "stop", "-purge", "-detach", "read")
    dev.cli("var", "purge", "read")
    dev.cli("quota", "delete", "read")


@pytest.mark.parametrize(
    "path", [path for path in READS if not re.match("acl|alloc logs|monitor", path)]
)
def test_a_read_prints_one_json_document(dev, arguments, path):
    words = next(value for pattern, value in arguments.items() if re.fullmatch(pattern, path))
    done = dev.cli(*path.split(), "-json", *words.split(), rc=None)
    assert done.returncode in (0, 2), done  # for simulate, other tests' jobs may be waiting
    assert isinstance(json.loads(done.stdout), dict | list)
