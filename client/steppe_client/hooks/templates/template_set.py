"""All the templates of one task."""

import asyncio
import contextlib
import time
from collections.abc import AsyncIterator, Sequence
from typing import NamedTuple

from steppe_client.context import TaskContext
from steppe_client.hooks.interface import RestartTurns
from steppe_client.hooks.templates.change_mode import apply_change_mode, wait_for_splay
from steppe_client.hooks.templates.held_files import HeldFiles
from steppe_client.hooks.templates.sources import Sources
from steppe_client.hooks.templates.template_file import Digests, TemplateFile
from steppe_client.state.notes import Notes
from steppe_model.base import SECOND
from steppe_model.errors import InvalidError, SteppeError
from steppe_model.spec.task import TemplateWait

WRITE_RETRY_S = 5.0
RESTART_POLL_S = 1.0  # while a restart hides changes


class _PendingChange(NamedTuple):
    """A rendering that waits for its inputs to be quiet."""

    digests: Digests
    due: float
    deadline: float


class TemplateSet:
    def __init__(self, context: TaskContext, turns: RestartTurns | None = None) -> None:
        self._context = context
        self._held = HeldFiles(turns, context.alloc.id)
        self._unwritten: set[str] = set()  # destinations that were held, and refused at the start
        self._changed = asyncio.Event()  # wakes `watch`
        self._notes = Notes(context.dirs.state, "templates", dict[str, Digests])
        self._applied: dict[str, Digests] = {}  # by destination: what the task has been given
        self._reported: dict[str, str] = {}

    def env(self) -> dict[str, str]:
        env: dict[str, str] = {}
        for file in self._files():
            try:
                if file.template.env:
                    env |= file.env()
            except InvalidError as error:
                raise InvalidError(file.failure(error)) from None
        return env

    async def render(self) -> None:
        """Write each once all that it reads exists, which may be another's file."""
        files = self._files()
        async with self._sources() as sources:
            failure = await self._write_when_ready(files, sources)
        if failure:
            raise InvalidError(failure)
        self._remember(files)

    async def watch(self) -> None:
        """Keep them current until cancelled. One that fails keeps its last good file."""
        files = [file for file in self._files() if not file.template.once]
        self._applied = self._applied or self._notes.read() or {}
        waiting: dict[TemplateFile, _PendingChange] = {}
        async with self._sources() as sources:
            self._changed = sources.changed
            while True:
                await self._refresh(files, sources)
                now = time.monotonic()
                outdated = [file for file in files if self._is_outdated(file)]
                self._held.follow(files, outdated)
                waiting = {
                    file: _debounced(waiting.get(file), file, now)
                    for file in outdated
                    if not self._held.awaits_restart(file)
                }
                if due := [file for file, change in waiting.items() if change.due <= now]:
                    for file in due:
                        del waiting[file]
                    await self._apply(due)
                    continue
                pauses = [change.due - now for change in waiting.values()]
                if self._held.hides_answers:
                    pauses.append(RESTART_POLL_S)
                with contextlib.suppress(TimeoutError):
                    async with asyncio.timeout(min(pauses, default=None)):
                        await sources.changed.wait()

    async def write_held(self) -> None:
        """Before a start. One that cannot be written keeps its last good file."""
        held = self._held.for_start()
        if not held:
            return
        written = await self._write(held)
        self._remember(written)
        self._unwritten = {file.template.destination for file in held if file not in written}
        self._held.release()
        self._changed.set()

    def _files(self) -> list[TemplateFile]:
        return [TemplateFile(self._context, template) for template in self._context.task.templates]

    @contextlib.asynccontextmanager
    async def _sources(self) -> AsyncIterator[Sources]:
        async with asyncio.TaskGroup() as tasks:
            sources = Sources(self._context, tasks)
            yield sources
            sources.follow(())

    async def _refresh(self, files: Sequence[TemplateFile], sources: Sources) -> None:
        sources.changed.clear()
        for file in files:
            is_held = self._held.holds(file)
            await file.refresh(self._held.steady(sources.answers) if is_held else sources.answers)
        sources.follow({query for file in files for query in file.queries})

    async def _write_when_ready(self, files: Sequence[TemplateFile], sources: Sources) -> str:
        """Return nothing when all are written, or the reason as soon as one cannot be."""
        written: dict[TemplateFile, Digests] = {}
        while True:
            await self._refresh(files, sources)
            for file in files:
                if file.rendering is None or file.rendering.missing:
                    continue
                if file.rendering.error:
                    return file.failure(file.rendering.error)
                if written.get(file) != file.digests:
                    try:
                        await asyncio.to_thread(file.write)
                    except InvalidError as error:
                        return file.failure(error)
                    written[file] = file.digests
            results = [file.rendering for file in files if file.rendering is not None]
            missing = dict.fromkeys(name for result in results for name in result.missing)
            if len(results) == len(files) and not missing:
                return ""
            if missing:
                self._report("", f"Missing: {', '.join(missing)}")
            elif sources.outages:
                self._report("", "Waiting for a server to answer the templates' queries")
            await sources.changed.wait()

    def _is_outdated(self, file: TemplateFile) -> bool:
        rendering, name = file.rendering, file.template.destination
        if rendering is None:
            return False
        if rendering.missing:
            self._report(
                name, f'Missing: {", ".join(rendering.missing)}; "{name}" is kept as it is'
            )
            return False
        if rendering.error:
            self._report(name, f"{file.failure(rendering.error)}; its file is kept as it is")
            return False
        # Equal inputs settle it even for a template that prints the time or a random value.
        applied = self._applied.get(name, Digests())
        if applied.inputs == file.digests.inputs or applied.output == file.digests.output:
            self._reported.pop(name, None)
            return False
        return True

    async def _apply(self, files: Sequence[TemplateFile]) -> None:
        held = [file for file in files if self._held.holds(file)]
        others = [file for file in files if file not in held]
        written = await self._write(others)
        await apply_change_mode(self._context, [file.template for file in written])
        self._remember(written)  # last, so that an agent killed before this reacts again
        may_restart = await self._are_writable(held)
        if held and may_restart:
            await wait_for_splay([file.template for file in held])
            self._held.ask_for_restart()
        if len(written) < len(others) or not may_restart:
            await asyncio.sleep(WRITE_RETRY_S)

    async def _are_writable(self, held: Sequence[TemplateFile]) -> bool:
        """A file that the last start could not write must not restart the task in vain again."""
        refused = [file for file in held if file.template.destination in self._unwritten]
        written = await self._write(refused)
        for file in written:  # the task has neither this text, nor a file with its own
            self._applied[file.template.destination] = Digests()
        return len(written) == len(refused)

    async def _write(self, files: Sequence[TemplateFile]) -> list[TemplateFile]:
        """Returns those that could be written."""
        written = []
        for file in files:
            try:
                await asyncio.to_thread(file.write)
                written.append(file)
            except SteppeError as error:
                self._report(file.template.destination, file.failure(error))
        return written

    def _remember(self, files: Sequence[TemplateFile]) -> None:
        if not files:
            return
        self._applied |= {file.template.destination: file.digests for file in files}
        with contextlib.suppress(OSError):  # at worst a later agent reacts once more
            self._notes.write(self._applied)

    def _report(self, subject: str, message: str) -> None:
        if self._reported.get(subject) != message:
            self._reported[subject] = message
            self._context.control.event("Template", message)


def _debounced(before: _PendingChange | None, file: TemplateFile, now: float) -> _PendingChange:
    if before is not None and before.digests == file.digests:
        return before
    wait = file.template.wait or TemplateWait()
    deadline = before.deadline if before else now + wait.max / SECOND
    return _PendingChange(file.digests, min(now + wait.min / SECOND, deadline), deadline)
