import asyncio
import base64
import hashlib
import io
import json
import os
import tarfile
import uuid

import pytest
from aiohttp import web

from steppe_model.errors import InvalidError, SteppeError
from tests.client.docker.engine import needs_engine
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
                "config": {"Env": [f"VERSION={version}"]},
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


async def test_a_slow_pull_times_out(bench, registry):
    registry.state = "stalled"
    with pytest.raises(SteppeError, match="took more than 200ms"):
        await bench.start(pulling(bench, registry.image, image_pull_timeout="200ms"))


async def test_load(bench, registry):
    image = f"{registry.image}:1"
    context = pulling(bench, image, load="saved.tar")
    with pytest.raises(InvalidError, match=r"saved.tar.* cannot be read"):
        await bench.start(context)
    manifest = [{"Config": "config.json", "RepoTags": [image], "Layers": ["layer.tar"]}]
    files = {"manifest.json": json.dumps(manifest).encode()}
    files |= {"config.json": registry.config, "layer.tar": registry.layer}
    with tarfile.open(context.dirs.local / "saved.tar", "w") as archive:
        for name, data in files.items():
            member = tarfile.TarInfo(name)
            member.size = len(data)
            archive.addfile(member, io.BytesIO(data))
    registry.state = "empty"
    assert await bench.output(context) == "1\n"
