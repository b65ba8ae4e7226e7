"""`steppe var lock`: run a command while holding a lock, and never beyond it."""

import os
import signal
import subprocess
import threading
import time
from contextlib import suppress

import click

from steppe_cli.files import explained
from steppe_cli.flags import DURATION, INDEX, Command, option, switch
from steppe_cli.session import Session, connected
from steppe_cli.terminal import warn
from steppe_model.api import variables
from steppe_model.base import SECOND
from steppe_model.cluster import Variable, VariableLock
from steppe_model.errors import ConflictError, SteppeError, UnavailableError

_GRACE_S = 5.0
_POLL_S = 0.05
_PASSED_ON = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)


def _write(session: Session, variable: Variable, action: str) -> Variable | None:
    """The variable as written, or None if another holds its lock."""
    try:
        response = session.call(
            variables.WRITE, variables.WriteVariableRequest(variable=variable, action=action)
        )
    except ConflictError:
        return None
    return None if response.conflict else response.variable or variable


class _Lease:
    """Renews in a thread of its own, since a call may outlast what is left of the lease."""

    def __init__(self, session: Session, variable: Variable, ttl_s: float, since: float) -> None:
        self._session, self._variable, self._ttl_s = session, variable, ttl_s
        self._ends = since + ttl_s
        self._released = threading.Event()
        threading.Thread(target=self._renew, daemon=True).start()

    @property
    def held(self) -> bool:
        return time.monotonic() < self._ends

    def _renew(self) -> None:
        while not self._released.wait(self._ttl_s / 4) and self.held:
            asked = time.monotonic()
            with suppress(SteppeError):
                renewed = _write(self._session, self._variable, "renew")
                self._ends = asked + self._ttl_s if renewed and self.held else 0

    def release(self) -> None:
        self._released.set()
        try:
            _write(self._session, self._variable, "release")
        except SteppeError as error:
            warn([f"the lock will be free only when it expires: {error}"])


def _acquire(
    session: Session, path: str, terms: VariableLock, retries: int | None, pause_s: float
) -> _Lease:
    while True:
        asked = time.monotonic()
        if held := _write(
            session, Variable(namespace=session.namespace, path=path, lock=terms), "acquire"
        ):
            return _Lease(session, held, terms.ttl / SECOND, asked)
        if retries == 0:
            raise ConflictError(f'Another holds the lock on "{path}".')
        retries = retries and retries - 1
        time.sleep(pause_s)


def _signal_group(child: "subprocess.Popen[bytes]", number: int) -> None:
    with suppress(ProcessLookupError):
        os.killpg(child.pid, number)


def _supervise(child: "subprocess.Popen[bytes]", lease: _Lease, grace_s: float) -> int:
    for number in _PASSED_ON:
        signal.signal(number, lambda received, _: _signal_group(child, received))
    while lease.held:
        with suppress(subprocess.TimeoutExpired):
            status = child.wait(_POLL_S)
            return status if status >= 0 else 128 - status
    _signal_group(child, signal.SIGTERM)
    with suppress(subprocess.TimeoutExpired):
        child.wait(grace_s)
    _signal_group(child, signal.SIGKILL)
    child.wait()
    raise UnavailableError("The lock was lost, so the command was stopped.")


@click.command(cls=Command, flags_first=True)
@click.argument("path")
@click.argument("command", nargs=-1, required=True)
@option(
    "ttl", "DURATION", "How long it lasts unrenewed (default 15s).", type=DURATION, default="15s"
)
@option(
    "delay", "DURATION", "How long it rests after expiring (15s).", type=DURATION, default="15s"
)
@option("max-retry", "N", "Give up after this many more tries (default: never).", type=INDEX)
@option("backoff", "DURATION", "The pause between tries (default 1s).", type=DURATION, default="1s")
@switch("early-return", "Give up at once if another holds the lock.")
@switch("shell", "Run COMMAND with sh (default true).", default=True)
@connected
def lock(
    session: Session,
    path: str,
    command: tuple[str, ...],
    ttl: int,
    delay: int,
    max_retry: int | None,
    backoff: int,
    early_return: bool,
    shell: bool,
) -> int:
    """Run a command while holding the lock on a variable, and exit as it does.

    If the lock cannot be renewed in time, the command is stopped. Flags go before PATH.

    \b
      steppe var lock locks/migration ./migrate.sh
    """
    retries = 0 if early_return else max_retry
    lease = _acquire(session, path, VariableLock(ttl=ttl, delay=delay), retries, backoff / SECOND)
    try:
        words = ("sh", "-c", " ".join(command)) if shell else command
        with explained(f"run {words[0]}"):
            child = subprocess.Popen(words, start_new_session=True)
        # The command must be gone before the delay ends and another can take the lock.
        return _supervise(child, lease, min(_GRACE_S, delay / SECOND / 2))
    finally:
        if lease.held:
            lease.release()
