"""Many commands, each with its expected outcome, in one table."""

import re
import shlex


def expect(op, table, **names):
    """Run each line of `command -> exit code, text in its output`, and report all that differ."""
    wrong = []
    for line in table.strip().splitlines():
        command, _, outcome = line.format(job=op.id, **names).partition(" -> ")
        code, _, text = outcome.partition(" ")
        done = op.cli(*shlex.split(command), rc=None)
        output = done.stdout + done.stderr
        if done.returncode != int(code) or not re.search(text, output) or "code: 500" in output:
            wrong.append(f"{line.strip()}\nexited {done.returncode}: {output[-1500:]}")
    assert not wrong, "\n\n".join(wrong)
