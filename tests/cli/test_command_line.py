"""What needs no cluster: flags, help, job files and start-up."""

import json
import subprocess
import sys

import click
import pytest

from steppe_cli.main import run, steppe
from tests.cli.helpers import EXAMPLES, job_text, offline, one_sentence
from tests.support.needs import ROOT

WEB = EXAMPLES / "web.nomad.hcl"


def command_paths(group=steppe, path=()):
    context = click.Context(group)
    for name in group.list_commands(context):
        command = group.get_command(context, name)
        if isinstance(command, click.Group):
            yield from command_paths(command, (*path, name))
        else:
            yield (*path, name)


def test_every_command_has_help_and_is_documented(capsys):
    manual = (ROOT / "docs/cli.md").read_text()
    paths = list(command_paths())
    assert len(paths) > 60
    for path in paths:
        assert run([*path, "-help"]) == 0
        assert f"Usage: steppe {' '.join(path)} [FLAGS]" in capsys.readouterr().out
        assert f"`{' '.join(path)}" in manual


@pytest.mark.parametrize(
    "flags",
    [
        ["-output", "-var", "limit=7"],
        ["--output", "--var", "limit=7"],
        ["-output=true", "-var=limit=7", "-detach=false"],
        ["--output=1", "--var=limit=7", "--"],
    ],
)
def test_flag_spellings(flags, capsys):
    assert run(["job", "run", *flags, str(EXAMPLES / "batch.nomad.hcl")]) == 0
    task = json.loads(capsys.readouterr().out)["Job"]["TaskGroups"][0]["Tasks"][0]
    assert "range(7 + 1)" in task["Config"]["args"][1]


@pytest.mark.parametrize(
    ("words", "status", "message"),
    [
        ("job run -detatch x", 1, 'no flag -detatch; did you mean "-detach"?'),
        ("job run -check-index", 1, "-check-index needs a value"),
        ("job run -check-index=x f", 1, "-check-index"),
        (f"job run -check-index={2**63} f", 1, "-check-index"),
        ("job run -detach=maybe f", 1, "-detach"),
        ("job run", 1, "Missing argument"),
        ("job run -var novalue f", 1, "KEY=VALUE"),
        ("job stauts", 1, 'did you mean "status"?'),
        ("-address x job status", 1, "Flags follow the command"),
        ("job status -address http://127.0.0.1:1", 1, "write host:port"),
        ("job status \udcff", 1, "not valid UTF-8"),
        ("job plan -nope f", 255, "no flag -nope"),
        ("job plan missing.hcl", 255, "missing.hcl"),
        ("node drain -enable -force -no-deadline n", 1, "cannot be combined"),
        ("node drain -enable -deadline soon n", 1, "not a duration"),
    ],
)
def test_a_usage_error_never_looks_like_another_outcome(words, status, message, capsys):
    assert run(words.split()) == status
    assert message in capsys.readouterr().err


def test_a_wrong_job_file_gets_its_line_and_the_nearest_name(tmp_path):
    (tmp_path / "bad.hcl").write_text(job_text("j", kind="batch").replace("raw_exec", "rawexec"))
    line = one_sentence(offline("job", "run", "bad.hcl", rc=1, cwd=tmp_path))
    assert "bad.hcl:8" in line
    assert 'did you mean "raw_exec"?' in line


def test_an_unreachable_server_gets_one_sentence():
    assert "no Steppe server answers at 127.0.0.1:" in one_sentence(offline("job", "status", rc=1))
    one_sentence(offline("job", "plan", WEB, rc=255))


def test_init_writes_a_valid_job_and_never_overwrites(tmp_path, capsys):
    for flags, name in (([], "long.hcl"), (["-short"], "short.hcl")):
        assert run(["job", "init", *flags, str(tmp_path / name)]) == 0
        assert run(["job", "validate", str(tmp_path / name)]) == 0
    assert run(["job", "init", str(tmp_path / "short.hcl")]) == 1
    assert "File exists" in capsys.readouterr().err


@pytest.mark.parametrize("group", ["job.read", "job.change", "alloc", "node", "operator", "agent"])
def test_a_command_group_loads_nothing_heavy(group):
    heavy = {"numpy", "aiohttp", "pysyncobj", "steppe_client", "steppe_jobspec", "croniter"}
    program = f"import sys, steppe_cli.commands.{group}; print(*sys.modules)"
    assert not heavy & set(
        subprocess.check_output([sys.executable, "-c", program], text=True).split()
    )
