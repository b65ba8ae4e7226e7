"""The I/O of one allocation: its record, its directory, its data and its services."""

import asyncio
import contextlib
from collections.abc import Callable
from functools import partial

import structlog

from steppe_client.allocations.node_context import NodeContext
from steppe_client.allocations.operations import Operations
from steppe_client.allocations.task import GroupControl, TaskHandle
from steppe_client.context import TaskControl
from steppe_client.disk_space import measure_disk
from steppe_client.hooks import migration
from steppe_client.hooks.directories import is_real_directory, remove_tree
from steppe_client.hooks.environment import as_environment, group_variables
from steppe_client.hooks.interface import AllocationContext
from steppe_client.hooks.order import ALLOCATION_HOOKS
from steppe_client.hooks.services import Provider, Services
from steppe_client.results.outputs import OutputsError, TaskOutputs, find_outputs, sync_outputs
from steppe_client.results.packing import ResultSource
from steppe_client.results.trimming import unneeded_paths
from steppe_client.runner import events, instructions, lifecycle
from steppe_client.runner.events import Event
from steppe_client.runner.state import AllocationState
from steppe_client.state import records
from steppe_client.threads import in_thread
from steppe_model.errors import (
    ConflictError,
    DeniedError,
    InvalidError,
    NotFoundError,
    SteppeError,
    UnavailableError,
    suggestion,
)

DELIVERY_WAIT_S = 3.0

log = structlog.get_logger()


class AllocationHandle:
    """It reads `state`, which only the state machine changes."""

    def __init__(
        self, node: NodeContext, state: AllocationState, post: Callable[[Event], None]
    ) -> None:
        self.id = state.id
        self.state = state
        self.record = state.record
        self.root = node.work_dirs / state.id
        self.operations = Operations(state.id, post)
        self.post = post
        self._node = node
        self._state_dir = node.state_dirs / state.id
        self.tasks = {
            name: TaskHandle(node, task, self.root, self._state_dir, self.operations)
            for name, task in state.tasks.items()
        }
        self.services = Services(self.record.passing_checks, self._announce_services)
        self._saving: asyncio.Task[None] | None = None
        self._is_stored = False
        self._fetching: asyncio.Task[None] | None = None

    def task(self, name: str) -> TaskHandle:
        """The only one, if no name is given."""
        if not name and len(self.tasks) > 1:
            raise InvalidError(f"name one of the allocation's tasks: {', '.join(self.tasks)}")
        if name and name not in self.tasks:
            hint = suggestion(name, self.tasks)
            raise NotFoundError(f'the allocation has no task "{name}"{hint}')
        return self.tasks[name or next(iter(self.tasks))]

    def carry_out(self, instruction: instructions.AllocationInstruction) -> None:
        start = self.operations.start
        interrupted = events.MigrationFailed(self.id, "failed", "the transfer was interrupted")
        match instruction:
            case instructions.TaskInstruction(task=name):
                self.tasks[name].carry_out(instruction)
            case instructions.Save(record=record):
                self._saving = asyncio.create_task(self._save(record))  # never cancelled
            case instructions.AwaitDelivery(version=version):
                start(self._await_delivery(version))
            case instructions.Prepare():
                start(self._prepare(), events.Prepared(self.id, "a hook broke"))
            case instructions.MoveData(source_id=source_id):
                start(self._move(source_id), interrupted)
            case instructions.FetchData(source_id=source_id):
                self._fetching = start(self._fetch(source_id), interrupted)
            case instructions.CancelFetch() if self._fetching:
                self._fetching.cancel()
            case instructions.OfferServices(providers=providers):
                self._offer(providers)
            case instructions.CleanUp(spent_runs=spent_runs):
                start(self._clean_up(spent_runs), events.CleanedUp(self.id, complete=False))
            case instructions.Trim():
                start(self._trim(), events.Collected(self.id))
            case instructions.Collect(forget=forget):
                start(self._collect(forget), events.Collected(self.id))

    async def close(self) -> None:
        await self.operations.cancel_all()
        await self.services.close()
        for task in self.tasks.values():
            await task.run_stop_hooks()

    def _context(self) -> AllocationContext:
        return AllocationContext(
            self.id, self.state.group, self.root, self._state_dir, self._node.drivers
        )

    async def _save(self, record: bytes) -> None:
        problem = ""
        try:
            await asyncio.to_thread(records.write, self._state_dir, record, not self._is_stored)
            self._is_stored = True
        except OSError as error:
            problem = error.strerror or str(error)
            if problem != self.state.save_error:
                log.error("cannot store an allocation", id=self.id, error=str(error))
        self.post(events.Saved(self.id, problem))

    async def _await_delivery(self, version: int) -> None:
        await self._node.link.delivered(DELIVERY_WAIT_S)
        self.post(events.Delivered(self.id, version))

    async def _prepare(self) -> None:
        problem = ""
        async with self._node.preparing:  # a burst would stall the loop, which a server may share
            await asyncio.sleep(0)
            try:
                for hook in ALLOCATION_HOOKS:
                    await hook.prestart(self._context())
            except (SteppeError, OSError) as error:
                problem = str(error)
        self.post(events.Prepared(self.id, problem))

    async def _move(self, source_id: str) -> None:
        folders = self._node.work_dirs / source_id, self.root, self.state.group
        try:
            await in_thread(partial(migration.move_data, *folders))
        except OSError as error:
            why: events.MigrationFailure = "failed"
            source = self.state.node.allocations.get(source_id)
            if source and source.has_data:  # otherwise its directory may be on its way out
                with contextlib.suppress(OSError):
                    await in_thread(partial(migration.move_back, *folders))
                    why = "undone"
            self.post(events.MigrationFailed(self.id, why, str(error)))
        else:
            self.post(events.DataMigrated(self.id))

    async def _fetch(self, source_id: str) -> None:
        api = self._node.api_for(self.id)
        try:
            await migration.import_data(api, source_id, self.root, self.state.group)
        except (SteppeError, OSError) as error:
            self.post(events.MigrationFailed(self.id, _migration_failure(error), str(error)))
        else:
            self.post(events.DataMigrated(self.id))

    def _offer(self, wanted: tuple[instructions.Provider, ...]) -> None:
        try:
            providers = [self._provider(each) for each in wanted]
            self.services.offer(providers, self.record.alloc, self._node.facts.networks[0].address)
        except Exception as error:
            self.operations.crash(error)
        self._announce_services()

    def _announce_services(self) -> None:
        services = self.services
        passing, required_pass = services.passing_checks, services.required_checks_pass
        self.post(events.ServicesChanged(self.id, services.endpoints, passing, required_pass))

    def _provider(self, wanted: instructions.Provider) -> Provider:
        name, address, started_at, serving = wanted
        if not name:
            group, node = self.state.group, self._node.values
            variables = group_variables(self.record.alloc, self.record.job, group, node)
            values = node | variables | as_environment(variables)
            named = {service.task for service in group.services}
            named |= {check.task for service in group.services for check in service.checks}
            task_values = {name: self.tasks[name].declared_values() for name in named - {""}}
            control_for = self._group_control
            return Provider(
                "",
                group.services,
                values,
                address,
                started_at,
                control_for,
                {},
                task_values,
                serving,
            )
        task = self.tasks[name]
        context = task.context()

        def control(script_task: str) -> TaskControl:
            return self.tasks.get(script_task, task)

        port_map = task.driver.port_map(context)
        services = context.task.services
        return Provider(name, services, context.values, address, started_at, control, port_map)

    def _group_control(self, subject: str) -> TaskControl:
        first = next(
            task.name for task in self.state.group.tasks if lifecycle.is_long_running(task)
        )
        return GroupControl(self.tasks.get(subject, self.tasks[first]), subject)

    async def _clean_up(self, spent_runs: dict[str, str]) -> None:
        """The work is done and its outcome must be reported, so a step that fails holds up none."""
        steps = [partial(self.tasks[name].discard, run_id) for name, run_id in spent_runs.items()]
        steps += [partial(hook.stop, self._context()) for hook in reversed(ALLOCATION_HOOKS)]
        complete = True
        for step in steps:
            try:
                await step()
            except Exception as error:
                complete = False
                log.warning("cannot clean up yet", alloc=self.id, error=repr(error))
        self.post(events.CleanedUp(self.id, complete, await self._check_outputs()))

    def _outputs(self) -> tuple[TaskOutputs, ...]:
        return tuple(task.outputs() for task in self.tasks.values() if task.spec.outputs)

    async def _check_outputs(self) -> dict[str, str]:
        """Before its end is stored. Returns why a task's outputs cannot be kept."""
        if self.record.finished_at or not self.record.prepared or not (wanted := self._outputs()):
            return {}
        try:
            found = await in_thread(partial(find_outputs, wanted))
            await in_thread(partial(sync_outputs, self.root, found))
        except OutputsError as error:
            return {error.task: str(error)}
        except OSError as error:
            return {wanted[0].dirs.name: str(error)}
        for name, notes in found.notes.items():
            for note in notes if self.tasks[name].record.state.started_at else ():
                self.tasks[name].event("Outputs", note)
        return {}

    def result_source(self) -> ResultSource:
        record = self.record
        return ResultSource(
            alloc_id=self.id,
            namespace=record.alloc.namespace,
            root=self.root,
            tasks=tuple(self.tasks),
            started=tuple(name for name, state in self.state.states.items() if state.started_at),
            unlogged=tuple(name for name, task in self.tasks.items() if task.spec.logs.disabled),
            outputs=self._outputs(),
            is_collected=record.collected,
            is_data_moved=record.data_moved,
        )

    async def _trim(self) -> None:
        source = self.result_source()

        def trim() -> None:
            for path in unneeded_paths(source):
                if is_real_directory(path):
                    remove_tree(path)
                else:
                    path.unlink()

        try:
            await in_thread(trim)
        except OSError as error:
            log.warning("cannot free a directory", alloc=self.id, error=str(error))
        self.post(measure_disk(self._node.config.data_dir))
        self.post(events.Collected(self.id))

    async def _collect(self, forget: bool) -> None:
        await asyncio.to_thread(remove_tree, self.root)
        if forget:
            await asyncio.to_thread(remove_tree, self._state_dir)
        self.post(measure_disk(self._node.config.data_dir))
        self.post(events.Collected(self.id))


def _migration_failure(error: Exception) -> events.MigrationFailure:
    """Servers that have lost their state deny the allocation's token, though the data is there."""
    if isinstance(error, NotFoundError):
        return "absent"
    is_temporary = isinstance(error, UnavailableError | ConflictError | DeniedError)
    return "unreachable" if is_temporary else "failed"
