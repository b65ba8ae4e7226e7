"""The output of all of a batch job's tasks, for `-wait`."""

import queue
import threading
from collections.abc import Container, Iterator
from contextlib import contextmanager
from functools import partial

from steppe_cli.follow.batch_progress import BatchProgress
from steppe_cli.framework.node_calls import whole_lines
from steppe_cli.framework.session import Session
from steppe_cli.output.terminal import escape_controls, print_error, write_bytes
from steppe_model.errors import UnavailableError
from steppe_model.node_protocol.calls import ReadLogs
from steppe_model.spec.job import Job, JobSummary
from steppe_model.state.allocation import Allocation
from steppe_wire.logs import NODE_TIMEOUT_S, log_chunks
from steppe_wire.synchronous import iterate_sync

_MAX_STREAMS = 64  # the others are printed as these end


class BatchOutput:
    """Copies tasks' logs, each in a thread. Several tasks' lines are labelled, and never mixed."""

    def __init__(self, session: Session, labelled: bool) -> None:
        self.incomplete: set[str] = set()  # the allocations of which some output is missing
        self._session, self._labelled = session, labelled
        self._known: set[tuple[str, str]] = set()
        self._queue: queue.Queue[tuple[Allocation, str, bool]] = queue.Queue()
        self._unfinished: dict[tuple[str, str, bool], Allocation] = {}  # queued or being copied
        self._progressed = threading.Condition()
        self._write_lock = threading.Lock()
        self._threads = 0
        self.progress = BatchProgress()
        self._unreachable_nodes: set[str] = set()  # each is waited for once, not once a task

    def add(self, allocation: Allocation, job: Job) -> None:
        group = job.group(allocation.group)
        unlogged = {task.name for task in group.tasks if task.logs.disabled} if group else set()
        for task, state in (allocation.task_states or {}).items():
            if not state.started_at or task in unlogged or (allocation.id, task) in self._known:
                continue
            self._known.add((allocation.id, task))
            for stderr in (False, True):
                with self._progressed:
                    self._unfinished[allocation.id, task, stderr] = allocation
                self._queue.put((allocation, task, stderr))
                if self._threads < _MAX_STREAMS:
                    self._threads += 1
                    threading.Thread(target=self._work, daemon=True).start()

    def finish(self, lost: Container[str]) -> None:
        """Wait for all the output, but not for the nodes of these allocations to return."""
        with self._progressed:
            self._progressed.wait_for(lambda: all(key[0] in lost for key in self._unfinished))
            left = {key[:2]: each for key, each in self._unfinished.items()}
        for (_, task), allocation in left.items():
            self._missing(allocation, _label(allocation, task), "its node was lost")

    @contextmanager
    def writing(self) -> Iterator[None]:
        with self._write_lock:
            self.progress.clear()
            yield

    def show_progress(self, job: Job, summary: JobSummary) -> None:
        with self._write_lock:
            self.progress.show(job, summary)

    def _work(self) -> None:
        while True:
            allocation, task, stderr = self._queue.get()
            name = _label(allocation, task)
            try:
                self._copy(allocation, ReadLogs(task=task, stderr=stderr, follow=True), name)
            except BrokenPipeError:
                pass  # its reader has seen enough; the result is still wanted
            except Exception as error:  # whatever it is, the output is not whole
                if isinstance(error, UnavailableError):
                    self._unreachable_nodes.add(allocation.node_id)
                self._missing(allocation, name, str(error))
            finally:
                with self._progressed:
                    del self._unfinished[allocation.id, task, stderr]
                    self._progressed.notify()

    def _copy(self, allocation: Allocation, request: ReadLogs, name: str) -> None:
        timeout_s = 0 if allocation.node_id in self._unreachable_nodes else NODE_TIMEOUT_S
        on_gap = partial(self._missing, allocation, name)
        chunks: Iterator[bytes] = iterate_sync(
            log_chunks(self._session.api, allocation.id, request, on_gap, timeout_s)
        )
        if self._labelled:
            chunks = _with_label(chunks, name)
        for data in chunks:
            with self.writing():
                write_bytes(data, to_stderr=request.stderr)

    def _missing(self, allocation: Allocation, name: str, reason: str) -> None:
        self.incomplete.add(allocation.id)
        with self.writing():
            print_error(f"Some output of {name} is missing: {reason}")


def _label(allocation: Allocation, task: str) -> str:
    return f"{allocation.group}[{allocation.index}]/{task}"


def _with_label(chunks: Iterator[bytes], name: str) -> Iterator[bytes]:
    label = f"{escape_controls(name)}: ".encode()
    for lines in whole_lines(chunks):
        yield b"".join(label + line.removesuffix(b"\n") + b"\n" for line in lines)
