"""The docker driver."""

import asyncio
import contextlib
import re
from collections.abc import Mapping
from functools import partial
from pathlib import Path

from steppe_client.config import DockerConfig
from steppe_client.context import TaskContext
from steppe_client.drivers.docker import limits
from steppe_client.drivers.docker.bridges import Bridges
from steppe_client.drivers.docker.container import container_request, log_config
from steppe_client.drivers.docker.engine import Engine, EngineError, Json, label_filter
from steppe_client.drivers.docker.image_gc import ImageCollector
from steppe_client.drivers.docker.images import Images
from steppe_client.drivers.docker.logs import create_logs
from steppe_client.drivers.docker.mounts import pinned, read_only_submounts
from steppe_client.drivers.docker.network import address_of, group_network, joins_group, own_network
from steppe_client.drivers.docker.pins import Pins, refuse_unless_private
from steppe_client.drivers.docker.run import ContainerRun
from steppe_client.drivers.enforcement import Enforcement
from steppe_client.drivers.interface import Exit, Fingerprint, Run
from steppe_client.threads import in_thread
from steppe_client.waiting import cancel
from steppe_model.errors import InvalidError, SteppeError, UnavailableError
from steppe_model.spec.docker_settings import DockerSettings, read_docker_settings
from steppe_model.state.node import DriverHealth

# What an engine says when the task itself is wrong, so that a retry cannot help.
_HOPELESS = re.compile("executable file|unable to find (user|group)|no matching entries")
_MISSING = re.compile("does not exist|no such file", re.IGNORECASE)
_BLIND_ENGINE = (
    "the engine cannot see what the agent mounts in {}: if either runs in a container or a mount "
    "namespace of its own, give it that directory at the same path, with rshared propagation"
)
_TASK_LABEL = "steppe.task"


class DockerDriver:
    def __init__(
        self, config: DockerConfig, node_id: str, state_dir: Path, limits_optional: bool
    ) -> None:
        self._config = config
        self._enforcement = Enforcement(limits_optional)
        self._discarded = ""  # what the engine has said of limits since it last started
        self._node_id = node_id
        self._engine = Engine(config.endpoint)
        self._collector = ImageCollector(self._engine, config, state_dir)
        self._collecting: asyncio.Task[None] | None = None
        self._images = Images(self._engine, config.auth_config, self._collector)
        self._pins = Pins(state_dir / "mounts")
        self._bridges = Bridges(self._engine, self._images, config.infra_image)
        self._supervisions: set[asyncio.Task[Exit]] = set()
        self._attributes: dict[str, str] = {}
        self._unreleased: set[str] = set()  # their networks still hold ports
        # By allocation, then by task and its setting: the images that `prepare` has just got.
        self._pulled: dict[str, dict[tuple[str, str], str]] = {}

    async def fingerprint(self) -> Fingerprint:
        """An engine that has gone quiet keeps its attributes, or system jobs would leave."""
        if not self._config.endpoint:
            return Fingerprint(DriverHealth(False, False, "No Docker endpoint is set"), {})
        try:
            version = await self._engine.version()
            info = await self._engine.info()
        except SteppeError as error:
            self._discarded = ""
            health = DriverHealth(bool(self._attributes), False, str(error))
            return Fingerprint(health, self._attributes)
        for alloc_id in tuple(self._unreleased):
            with contextlib.suppress(SteppeError):
                await self._remove_containers(alloc_id)
        if self._collecting is None or self._collecting.done():
            self._collecting = asyncio.create_task(self._collect_images(info))
        self._attributes = {
            "driver.docker": "1",
            "driver.docker.version": version["Version"],
            "driver.docker.os_type": version["Os"],
        }
        if self._config.allow_privileged:
            self._attributes["driver.docker.privileged.enabled"] = "true"
        if self._config.volumes_enabled:
            self._attributes["driver.docker.volumes.enabled"] = "true"
        obstacle = limits.missing_support(info, self._engine.is_podman) or self._discarded
        return Fingerprint(self._enforcement.health(obstacle), self._attributes)

    def port_map(self, context: TaskContext) -> Mapping[str, int]:
        if "port_map" not in context.task.config:
            return {}
        return read_docker_settings(context.config).port_map

    async def prepare(self, context: TaskContext) -> None:
        settings = read_docker_settings(context.config, interpolated=True)
        container_request(context, settings, self._config)
        try:
            image = await self._images.ensure(context, settings)
            await self._network(context, settings)
        except (EngineError, OSError) as error:
            raise self._start_failure(error, []) from None
        self._pulled.setdefault(context.alloc.id, {})[context.task.name, settings.image] = image

    async def start(self, context: TaskContext, run_id: str) -> Run:
        settings = read_docker_settings(context.config, interpolated=True)
        container_request(context, settings, self._config)  # refuse before a long pull
        submounts: list[Json] = []
        try:
            pulled = self._pulled.get(context.alloc.id, {})
            image = pulled.pop((context.task.name, settings.image), "")
            image = image or await self._images.ensure(context, settings)
            network = await self._network(context, settings)
            request = container_request(context, settings, self._config)
            options = request["HostConfig"]
            if not self._engine.protects_submounts:
                submounts = await in_thread(
                    partial(read_only_submounts, options, context.dirs.root)
                )
                options["Mounts"] += submounts
            options |= await in_thread(partial(self._pinned, context, options))
            logging = {"LogConfig": log_config(context, settings, self._engine.is_podman)}
            request |= network | {
                "Image": image,
                "Labels": request["Labels"] | self._labels(context.alloc.id) | _about(context),
                "HostConfig": request["HostConfig"] | network["HostConfig"] | logging,
            }
            if not context.task.logs.disabled:
                create_logs(context)
            return await self._launch(context, _name(context, run_id), request)
        except (EngineError, OSError) as error:
            raise self._start_failure(error, submounts) from None

    async def recover(self, context: TaskContext, run_id: str) -> Run | None:
        try:
            container = await self._engine.find(f"/containers/{_name(context, run_id)}/json")
            if container is None:
                return None
            if container["State"]["StartedAt"].startswith("0001"):  # Go's "never"
                await self._engine.remove_container(container["Id"])
                return None
            return await self._adopt(context, container, is_new=False)
        except EngineError as error:
            raise UnavailableError(f"Docker cannot describe the container: {error}") from None

    async def release(self, alloc_id: str) -> None:
        self._pulled.pop(alloc_id, None)
        self._collector.release(alloc_id)
        try:
            if self._config.endpoint:
                await self._remove_containers(alloc_id)
        finally:
            await asyncio.to_thread(self._pins.release, alloc_id)

    async def _remove_containers(self, alloc_id: str) -> None:
        self._unreleased.add(alloc_id)
        wanted = label_filter(self._labels(alloc_id))
        found = await self._engine.call("GET", "/containers/json", all="true", filters=wanted)
        for container in sorted(found, key=lambda each: _TASK_LABEL not in each["Labels"]):
            await self._engine.remove_container(container["Id"])  # the network's holder last
        self._unreleased.discard(alloc_id)

    async def close(self) -> None:
        for supervision in self._supervisions:
            supervision.cancel()
        await asyncio.gather(*self._supervisions, return_exceptions=True)
        await cancel(self._collecting)
        await self._engine.close()

    async def _collect_images(self, info: Json) -> None:
        with contextlib.suppress(SteppeError):  # the next fingerprint tries again
            await self._collector.collect(info)

    def _pinned(self, context: TaskContext, options: Json) -> Json:
        pin = self._pins.renew(context)
        if pin is None and self._config.volumes_enabled:  # a job may mount any path as it is
            return {}
        return pinned(options, context.dirs.root, pin or partial(refuse_unless_private, context))

    def _start_failure(self, error: EngineError | OSError, submounts: list[Json]) -> SteppeError:
        said = str(error)
        is_final = bool(_HOPELESS.search(said))
        if isinstance(error, EngineError):
            is_final |= error.status == 400
            if _MISSING.search(said) and any(each["Source"] in said for each in submounts):
                is_final = False  # it was unmounted meanwhile
            elif self._pins.is_named_in(said):
                is_final, said = True, _BLIND_ENGINE.format(self._pins.directory.parents[1])
        kind = InvalidError if is_final else SteppeError
        return kind(f"the container could not be started: {said}")

    def _labels(self, alloc_id: str) -> dict[str, str]:
        return {"steppe.node_id": self._node_id, "steppe.alloc_id": alloc_id}

    async def _network(self, context: TaskContext, settings: DockerSettings) -> Json:
        if not joins_group(context, settings):
            return own_network(context, settings)
        holder = await self._bridges.ensure(context, self._labels(context.alloc.id))
        # Docker passes on the holder's name, and refuses another; Podman must be told.
        hostname = group_network(context)["Hostname"] if self._engine.is_podman else ""
        return {"Hostname": hostname, "HostConfig": {"NetworkMode": f"container:{holder}"}}

    async def _launch(self, context: TaskContext, name: str, request: Json) -> Run:
        launching = asyncio.ensure_future(self._create_and_start(context, name, request))
        try:
            container = await asyncio.shield(launching)
        except asyncio.CancelledError:  # the engine carries on, and `recover` must see the result
            with contextlib.suppress(SteppeError):
                await launching
            raise
        return await self._adopt(context, container, is_new=True)

    async def _create_and_start(self, context: TaskContext, name: str, request: Json) -> Json:
        try:
            created = await self._engine.call("POST", "/containers/create", request, name=name)
            discarded = limits.discarded_limits(created)
            if limits.concerns_every_task(discarded):
                self._discarded = discarded
            self._enforcement.check_start(discarded, context)
            await self._engine.call("POST", f"/containers/{name}/start")
            container: Json = await self._engine.call("GET", f"/containers/{name}/json")
        except SteppeError:
            with contextlib.suppress(SteppeError):
                await self._engine.remove_container(name)
            raise
        return container

    async def _adopt(self, context: TaskContext, container: Json, is_new: bool) -> Run:
        await limits.weigh(container, context.grant.cpu)
        joined = container["HostConfig"]["NetworkMode"].startswith("container:")
        holder = await self._bridges.find(context.alloc.id) if joined else None
        address = address_of(holder or container)
        run = ContainerRun(self._engine, context, container, address, is_new)
        self._supervisions.add(run.supervision)
        run.supervision.add_done_callback(self._supervisions.discard)
        return run


def _name(context: TaskContext, run_id: str) -> str:
    return f"steppe-{re.sub('[^A-Za-z0-9_.-]', '_', context.task.name)}-{run_id}"


def _about(context: TaskContext) -> dict[str, str]:
    alloc = context.alloc
    return {
        "steppe.namespace": alloc.namespace,
        "steppe.job_id": alloc.job_id,
        "steppe.group": alloc.group,
        _TASK_LABEL: context.task.name,
    }
