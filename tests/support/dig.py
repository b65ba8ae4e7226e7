"""Asking an agent's DNS port with BIND's `dig`."""

import re
import subprocess
from typing import NamedTuple

from tests.support.needs import needs_program

needs_dig = needs_program("dig")


class Reply(NamedTuple):
    status: str
    flags: list[str]
    size: int
    answer: list[list[str]]  # each record's fields: name, TTL, class, type and data
    authority: list[list[str]]
    additional: list[list[str]]
    text: str

    @property
    def data(self):
        return sorted(" ".join(each[4:]) for each in self.answer)


def dig(port, *words, host="127.0.0.1"):
    """None if nothing answers."""
    command = ["dig", "-r", f"@{host}", "-p", str(port), "+tries=1", "+time=10", *words]
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    text = done.stdout
    if done.returncode == 9:
        return None
    assert done.returncode == 0, text + done.stderr
    assert "malformed" not in text and "extra bytes" not in text, text

    def section(name):
        found = re.search(rf";; {name} SECTION:\n(.*?)\n\n", text, re.DOTALL)
        return [line.split() for line in found[1].splitlines()] if found else []

    return Reply(
        re.search(r"status: (\w+)", text)[1],
        re.search(r";; flags:(.*?);", text)[1].split(),
        int(re.search(r"rcvd: (\d+)", text)[1]),
        *map(section, ("ANSWER", "AUTHORITY", "ADDITIONAL")),
        text,
    )
