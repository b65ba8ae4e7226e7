"""Runs any layered driver's tasks, as tasks of its base. Its spec says the rest."""

import asyncio
import dataclasses
import shutil
import subprocess
from collections.abc import Mapping

from msgspec.structs import replace

from steppe_client.context import TaskContext
from steppe_client.drivers.interface import Driver, Fingerprint, Run
from steppe_client.drivers.process import STANDARD_PATH
from steppe_model.spec.drivers import driver_spec
from steppe_model.spec.drivers.interface import Layer
from steppe_model.spec.task import Task
from steppe_model.state.node import DriverHealth

PROBE_TIMEOUT_S = 10.0


class LayeredDriver:
    def __init__(self, name: str, layer: Layer, base: Driver) -> None:
        self._name = name
        self._layer = layer
        self._base = base

    async def fingerprint(self) -> Fingerprint:
        health, _ = await self._base.fingerprint()
        if not health.detected:
            return Fingerprint(health, {})
        try:
            output = await asyncio.to_thread(self._probe)
        except (OSError, subprocess.SubprocessError) as error:
            return Fingerprint(DriverHealth(False, False, str(error)), {})
        prefix = f"driver.{self._name}"
        found = {f"{prefix}.{key}": value for key, value in self._layer.attributes(output).items()}
        return Fingerprint(health, {prefix: "1"} | found)

    def port_map(self, context: TaskContext) -> Mapping[str, int]:
        return self._base.port_map(_for_base(context))

    async def prepare(self, context: TaskContext) -> None:
        await self._base.prepare(_for_base(context))

    async def start(self, context: TaskContext, run_id: str) -> Run:
        return await self._base.start(_for_base(context), run_id)

    async def recover(self, context: TaskContext, run_id: str) -> Run | None:
        return await self._base.recover(_for_base(context), run_id)

    async def release(self, alloc_id: str) -> None:
        await self._base.release(alloc_id)

    async def close(self) -> None:
        """The agent closes the base itself."""

    def _probe(self) -> str:
        """A task that does not see the host's files does not get the agent's PATH either."""
        if not self._layer.probe:
            return ""
        name, *arguments = self._layer.probe
        path = STANDARD_PATH if driver_spec(self._name).isolates_files else None
        program = shutil.which(name, path=path)
        if program is None:
            raise FileNotFoundError(f"{name} is not installed")
        return subprocess.check_output(
            [program, *arguments],
            stdin=subprocess.DEVNULL,
            stderr=subprocess.STDOUT,
            errors="replace",
            timeout=PROBE_TIMEOUT_S,
        )


def as_base_task(task: Task) -> Task:
    """The task as the driver that really runs it sees it."""
    while layer := driver_spec(task.driver).layer:
        task = replace(task, driver=layer.base, config=layer.translate(task.config))
    return task


def _for_base(context: TaskContext) -> TaskContext:
    return dataclasses.replace(context, task=as_base_task(context.task))
