import asyncio
import base64
import dataclasses
import hashlib
import io
import json
import os
import tarfile
import uuid

import pytest
from aiohttp import web
from msgspec.structs import replace

from steppe_model.errors import InvalidError, SteppeError
from tests.client.drivers.docker.engine import IMAGE, needs_engine
from tests.client.web import serving

pytestmark = needs_engine
HOST = "127.0.0.1:5000"
LOGIN = base64.b64encode(b"ann:hush").decode()
OCI = "application/vnd.oci.image"


def digest(data):
    return f"sha256:{hashlib.sha256(data).hexdigest()}"


class Registry:
    """Serves one image under every name, to ann alone."""

    def __init__(self, layer):
        self.layer, self.state = layer, "up"
        self.image = f"{HOST}/{uuid.uuid4().hex}"
        self.publish("1")

    def publish(self, version):
        self.config = json.dumps(
            {
                "os": "linux",
                "config": {"Env": [f"VERSION={version}", f"NAME={self.image}"]},
                "rootfs": {"type": "layers", "diff_ids": [digest(self.layer)]},
            }
        ).encode()

    async def handle(self, request):
        def described(kind, data):
            return {"mediaType": f"{OCI}.{kind}", "digest": digest(data), "size": len(data)}

        if request.headers.get("Authorization") != f"Basic {LOGIN}":
            return web.Response(status=401, headers={"WWW-Authenticate": 'Basic realm="test"'})
        if self.state == "stalled":
            await asyncio.Event().wait()
        if "/manifests/" in request.path and self.state == "up":
            manifest = {
                "schemaVersion": 2,
                "config": described("config.v1+json", self.config),
                "layers": [described("layer.v1.tar", self.layer)],
            }
            return web.Response(
                body=json.dumps(manifest).encode(), content_type=f"{OCI}.manifest.v1+json"
            )
        blob = {digest(data): data for data in (self.config, self.layer)}.get(request.path[-71:])
        return web.Response(status=200 if blob else 404, body=blob)


@pytest.fixture
async def registry(engine):
    registry = Registry((engine.folder / "image.tar").read_bytes())
    async with serving(registry.handle, sock=engine.listen(5000)):
        yield registry


def pulling(bench, image, password="hush", **settings):
    auth = {"auth": [{"username": "ann", "password": password}]} if password else {}
    return bench.context(bench.task("echo $VERSION", image=image, **auth, **settings))


async def test_a_tag_is_pulled_once_unless_forced(bench, registry):
    image = f"{registry.image}:1"
    with pytest.raises(SteppeError, match=f'image "{image}" could not be pulled'):
        await bench.start(pulling(bench, image, "wrong"))
    await bench.output(first := pulling(bench, image))
    assert first.control.events == [f"Downloading image {image}"]
    registry.publish("2")
    await bench.output(pulling(bench, image))
    assert await bench.output(pulling(bench, image, force_pull=True)) == "1\n1\n2\n"


async def test_latest_is_refreshed_but_survives_its_registry(bench, registry):
    await bench.output(pulling(bench, registry.image))
    registry.publish("2")
    await bench.output(pulling(bench, registry.image))
    registry.state = "empty"
    assert await bench.output(last := pulling(bench, registry.image)) == "1\n2\n2\n"
    assert last.control.events[-1].startswith("Using the node's copy")


@pytest.mark.parametrize(
    "config", [{"auths": {f"https://{HOST}": {"auth": LOGIN}}}, {"credHelpers": {HOST: "test"}}]
)
async def test_the_agents_credentials(bench, registry, monkeypatch, config):
    helper = bench.folder / "docker-credential-test"
    helper.write_text("""#!/bin/sh\ncat >/dev/null; echo '{"Username":"ann","Secret":"hush"}'""")
    helper.chmod(0o755)
    monkeypatch.setenv("PATH", str(bench.folder), prepend=os.pathsep)
    (path := bench.folder / "config.json").write_text(json.dumps(config))
    driver = bench.new_driver(auth_config=str(path))
    assert await bench.output(pulling(bench, registry.image, password=""), driver) == "1\n"


@pytest.mark.parametrize("tag", ["1", "latest"])
async def test_another_namespace_needs_its_own_credentials_for_an_image(bench, registry, tag):
    def strangers(name, password):
        context = pulling(bench, name, password)
        return dataclasses.replace(context, alloc=replace(context.alloc, namespace="other"))

    image = f"{registry.image}:{tag}"
    await bench.output(pulling(bench, image))
    driver = bench.new_driver()
    for password in ("", "wrong"):
        with pytest.raises(SteppeError, match="could not be pulled"):
            await bench.start(strangers(image, password), driver)
    await bench.output(strangers(image, "hush"), driver)
    registry.state = "empty"
    await bench.output(strangers(image, "hush"), driver)
    assert await bench.output(pulling(bench, image), driver) == "1\n" * 4


async def test_a_slow_pull_times_out(bench, registry):
    registry.state = "stalled"
    with pytest.raises(SteppeError, match="took more than 200ms"):
        await bench.start(pulling(bench, registry.image, image_pull_timeout="200ms"))


def save(registry, image, path):
    manifest = [{"Config": "config.json", "RepoTags": [image], "Layers": ["layer.tar"]}]
    files = {"manifest.json": json.dumps(manifest).encode()}
    files |= {"config.json": registry.config, "layer.tar": registry.layer}
    with tarfile.open(path, "w") as archive:
        for name, data in files.items():
            member = tarfile.TarInfo(name)
            member.size = len(data)
            archive.addfile(member, io.BytesIO(data))


async def test_a_loaded_image_follows_its_archive_and_goes_when_unused(bench, registry):
    image, driver = f"{registry.image}:1", bench.new_driver(gc_image_delay=1)
    context, registry.state = pulling(bench, image, load="saved.tar"), "empty"
    with pytest.raises(InvalidError, match=r"saved.tar.* cannot be read"):
        await bench.start(context)
    loaded = []
    for version in "12":
        registry.publish(version)
        save(registry, image, context.dirs.local / "saved.tar")
        output = await bench.output(context, driver)
        loaded.append(await image_id(bench, image))
    assert output == "1\n2\n"
    await driver.release(bench.alloc_id)
    for _ in range(2):
        await driver._collector.collect({})
    assert [await image_id(bench, each) for each in loaded] == [None, None]


async def image_id(bench, name):
    return (await bench.api.find(f"/images/{name}/json") or {}).get("Id")


async def test_an_image_goes_once_nothing_has_used_it_for_the_delay(bench, registry):
    driver = bench.new_driver(gc_image_delay=1)
    await bench.output(pulling(bench, registry.image), driver)
    outdated = await image_id(bench, registry.image)
    registry.publish("2")
    await bench.output(pulling(bench, registry.image), driver)
    newest = await image_id(bench, registry.image)

    async def left_by(**settings):
        for _ in range(2):  # one notices that it is unused, and the next that it has been
            await bench.new_driver(**settings)._collector.collect({})
        return [await image_id(bench, each) for each in (outdated, newest)]

    assert await left_by(gc_image_delay=1) == [outdated, newest]  # its task may restart
    await bench.new_driver().release(bench.alloc_id)
    assert await left_by() == await left_by(gc_images=False) == [outdated, newest]
    stranger = await bench.api.call("POST", "/containers/create", {"Image": newest, "Cmd": ["sh"]})
    try:
        assert await left_by(gc_image_delay=1) == [None, newest]
    finally:
        await bench.api.remove_container(stranger["Id"])
    assert await left_by(gc_image_delay=1) == [None, None]
    assert await image_id(bench, IMAGE)


async def test_an_image_that_someone_else_pulled_or_tagged_stays(bench, registry):
    driver = bench.new_driver(gc_image_delay=1)
    theirs, adopted = f"{registry.image}:1", f"{registry.image}:2"
    login = base64.urlsafe_b64encode(b'{"username": "ann", "password": "hush"}').decode()
    query = {"fromImage": registry.image, "tag": "1"}
    options = {"params": query, "headers": {"X-Registry-Auth": login}}
    async with bench.api.stream("POST", "/images/create", **options) as answer:
        await answer.read()
    await bench.output(pulling(bench, theirs, force_pull=True), driver)
    registry.publish("2")
    await bench.output(pulling(bench, adopted), driver)
    await bench.api.call("POST", f"/images/{adopted}/tag", repo="localhost/mine", tag="1")
    await driver.release(bench.alloc_id)
    for _ in range(2):
        await driver.fingerprint()
        await driver._collecting
    assert driver._collector._pulled == {}
    assert all([await image_id(bench, each) for each in (theirs, adopted, "localhost/mine:1")])


async def test_a_start_that_was_prepared_does_not_pull_again(bench, registry):
    context = pulling(bench, registry.image, force_pull=True)
    await bench.driver.prepare(context)
    assert await bench.containers() == []
    registry.state = "empty"
    assert await bench.output(context) == "1\n"
    with pytest.raises(SteppeError, match="could not be pulled"):
        await bench.start(context)
