"""One run of a task: its processes, its pipes, and the file that records how it ended."""

import contextlib
import json
import os
import signal
import time
from collections.abc import Collection
from typing import TypedDict

from steppe_client.supervisor import tree
from steppe_client.supervisor.logs import RotatingLog
from steppe_client.supervisor.protocol import RUNS, VERSION, Cgroup, Ending, Launch
from steppe_client.supervisor.spawn import Confinement, spawn

READ_BYTES = 64 * 1024
MAX_FINAL_READS = 64  # a pipe holds 1 MiB at most; more means that a stranger still writes to it
CGROUP_PATIENCE_S = 2.0


class RunFile(TypedDict):
    format: int
    pid: int
    started: int
    boot_id: str
    cgroups: list[Cgroup]
    ending: Ending | None


def read_run_file(run_id: str) -> RunFile | None:
    try:
        with open(f"{RUNS}/{run_id}") as file:
            stored: RunFile = json.load(file)
    except (FileNotFoundError, json.JSONDecodeError):  # a power cut can empty an unsynced record
        return None
    if stored["format"] > VERSION:
        raise ValueError(f"the record of run {run_id} was written by a newer Steppe")
    return stored


def remove_run_file(run_id: str) -> None:
    with contextlib.suppress(FileNotFoundError):
        os.unlink(f"{RUNS}/{run_id}")


def ending_of(status: int) -> Ending:
    code = os.waitstatus_to_exitcode(status)
    killer = max(0, -code)
    return Ending(
        code=128 + killer if killer else code, signal=killer, oom_killed=False, message=""
    )


class SupervisedRun:
    """A run whose processes have not all gone yet."""

    def __init__(self, run_id: str, cgroups: list[Cgroup]) -> None:
        self.id = run_id
        self.cgroups = cgroups
        self.pid = 0
        self.sessions: set[int] = set()
        self.cores: list[int] = []
        self.oom_score_adj = 0
        self.pipes: dict[int, RotatingLog] = {}
        self.ending: Ending | None = None  # set once the main process has gone
        self._started = 0
        self._wrappers = 0
        self._markers: list[str] = []
        self._emptied_at = 0.0

    @classmethod
    def abandoned(cls, run_id: str, stored: RunFile) -> "SupervisedRun":
        """What an earlier supervisor left. Its pipes went with that one, so it must end too."""
        run = cls(run_id, stored["cgroups"])
        same_boot = stored["boot_id"] == tree.boot_id()
        leader = tree.describe(stored["pid"])
        if same_boot and leader and leader.started == stored["started"]:
            run.sessions.add(leader.pid)
        why = "its supervisor was killed" if same_boot else "the machine restarted"
        run.ending = ending_of(signal.SIGKILL)
        run.ending["message"] = f"the task was lost when {why}"
        return run

    def start(self, launch: Launch, shared_cores: Collection[int]) -> None:
        self.cores = launch["cores"]
        self.oom_score_adj = launch["oom_score_adj"]
        self._wrappers = launch["wrappers"]
        self._markers = launch["markers"]
        stdio = [os.open(os.devnull, os.O_RDWR)]
        try:
            for cgroup in self.cgroups:
                tree.create_cgroup(cgroup)
            for stream in ("stdout", "stderr"):
                stdio.append(self._capture(launch, stream))
            within = self.confinement(shared_cores)
            self.pid = spawn(launch["command"], stdio, within, first=self._record_own_start)
        except BaseException:
            remove_run_file(self.id)
            self.close_pipes()
            for cgroup in self.cgroups:
                tree.remove_cgroup(cgroup)
            raise
        finally:
            for descriptor in stdio:
                os.close(descriptor)
        self.sessions.add(self.pid)

    def confinement(self, shared_cores: Collection[int]) -> Confinement:
        return Confinement(self.cgroups, self.cores or shared_cores, self.oom_score_adj)

    def members(self) -> set[int]:
        if self.cgroups:
            return tree.cgroup_members(self.cgroups[0])
        return tree.descendants(self.sessions, self._markers)

    def main_pid(self) -> int:
        """The task's own process, or its sandbox while that is still being built."""
        pid: int | None = self.pid
        members = self.members() if self._wrappers else ()
        for _ in range(self._wrappers):
            pid = pid and tree.eldest_child(pid, members)
        return pid or self.pid

    def send(self, number: int) -> None:
        targets = self.members() if number == signal.SIGKILL else set()
        if self.ending is None:
            targets.add(self.pid if number == signal.SIGKILL else self.main_pid())
        _signal_all(targets, number)

    def copy_output(self, pipe: int) -> bytes | None:
        """Move some output to the log. Returns b"" at its end and None if there is none now."""
        try:
            data = os.read(pipe, READ_BYTES)
        except BlockingIOError:
            return None
        with contextlib.suppress(OSError):  # a full disk loses output, and must not block the task
            self.pipes[pipe].write(data)
        return data

    def sweep(self) -> bool:
        """Kill what the main process left behind; true once nothing remains."""
        assert self.ending is not None
        if members := self.members():
            _signal_all(members, signal.SIGKILL)
            return False
        if self.ending["code"] and any(map(tree.ran_out_of_memory, self.cgroups)):
            self.ending["oom_killed"] = True
        self._emptied_at = self._emptied_at or time.monotonic()
        removed = [tree.remove_cgroup(cgroup) for cgroup in self.cgroups]
        return all(removed) or time.monotonic() > self._emptied_at + CGROUP_PATIENCE_S

    def close_pipes(self) -> None:
        for pipe in list(self.pipes):
            for _ in range(MAX_FINAL_READS):
                if not self.copy_output(pipe):
                    break
            self.close_pipe(pipe)

    def close_pipe(self, pipe: int) -> None:
        self.pipes.pop(pipe).close()
        os.close(pipe)

    def record(self) -> None:
        stored = RunFile(
            format=VERSION,
            pid=self.pid,
            started=self._started,
            boot_id=tree.boot_id(),
            cgroups=self.cgroups,
            ending=self.ending,
        )
        draft = f"{RUNS}/.{self.id}"
        with open(draft, "w") as file:
            file.write(json.dumps(stored))
            if self.ending:  # a start need not outlast the machine, as its processes do not
                file.flush()
                os.fsync(file.fileno())
        os.replace(draft, f"{RUNS}/{self.id}")

    def _record_own_start(self) -> None:
        """In the fork, which holds the supervisor's lock: no successor can overlook the task."""
        self.pid = os.getpid()
        self._started = leader.started if (leader := tree.describe(self.pid)) else 0
        with contextlib.suppress(OSError):
            self.record()

    def _capture(self, launch: Launch, stream: str) -> int:
        if (logs := launch["logs"]) is None:
            return os.open(os.devnull, os.O_WRONLY)
        name = f"{logs['task']}.{stream}"
        log = RotatingLog(logs["directory"], name, logs["max_files"], logs["max_bytes"])
        reader, writer = os.pipe()
        os.set_blocking(reader, False)
        os.fchmod(writer, 0o666)  # so that a task of another user can open /dev/stdout
        self.pipes[reader] = log
        return writer


def _signal_all(pids: Collection[int], number: int) -> None:
    for pid in pids:
        with contextlib.suppress(ProcessLookupError, PermissionError):
            os.kill(pid, number)
