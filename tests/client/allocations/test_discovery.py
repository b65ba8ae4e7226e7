"""Only instances that pass their checks are discovered."""

import asyncio

from msgspec.structs import replace

from steppe_model.api import services
from steppe_model.api.common import GetRequest, ListRequest, Read
from steppe_model.base import HOUR, MINUTE
from steppe_model.spec.task import Service, Template
from tests.client.allocations.test_groups import file_check
from tests.client.harness import QUICK_UPDATE, job_of, until_file
from tests.support.records import make_task
from tests.support.waiting import eventually


def checked(check, **fields):
    return job_of(make_task(services=(Service(name="web", checks=(check,)),)), **fields)


async def test_a_failing_instance_is_listed_only_on_request(cluster, tmp_path):
    call, healthy = cluster.server.remote.call, tmp_path / "healthy"
    alloc = await cluster.run(checked(file_check(healthy, name="ready")))
    await cluster.until(alloc, lambda a: a.services and a.services[0].failing_checks, "a failure")
    hidden = await call(services.GET, GetRequest("web"))
    assert (hidden.instances, (await call(services.LIST, ListRequest())).services) == ((), ())
    (instance,) = (await call(services.GET, GetRequest("web", all=True))).instances
    assert (instance.endpoint.passing, instance.endpoint.failing_checks) == (False, ("ready",))
    assert (await call(services.LIST, ListRequest(all=True))).services[0].name == "web"

    healthy.touch()
    found = await call(services.GET, GetRequest("web", read=Read(hidden.index)))
    assert [each.alloc_id for each in found.instances] == [alloc.id]
    listed = await call(services.LIST, ListRequest())
    healthy.unlink()
    assert (await call(services.LIST, ListRequest(read=Read(listed.index)))).services == ()


async def test_a_template_follows_the_passing_instances(cluster, tmp_path):
    healthy = tmp_path / "healthy"
    await cluster.run(checked(file_check(healthy)))
    text = '{{ len (nomadService "web") }}{{ len nomadServices }}{{ len (service "web" "any") }}'
    template = Template(data=text, destination="local/seen", change_mode="noop")
    reader = await cluster.run(job_of(make_task(templates=(template,)), id="reader"))
    seen = cluster.folder / "node/alloc" / reader.id / "main/local/seen"
    await eventually(lambda: seen.read_text() == "001", "the failing instance")
    healthy.touch()
    await eventually(lambda: seen.read_text() == "111", "the passing instance")


async def test_a_new_instance_is_found_without_waiting_for_its_checks_interval(cluster, tmp_path):
    healthy = tmp_path / "healthy"
    alloc = await cluster.run(checked(replace(file_check(healthy), interval=HOUR)))
    await cluster.until(alloc, lambda a: a.services and a.services[0].failing_checks, "a failure")
    healthy.touch()
    await cluster.until(alloc, lambda a: a.services[0].passing, "its discovery")


async def test_a_changed_check_withdraws_nothing_before_its_first_result(cluster, tmp_path):
    healthy, verdict = tmp_path / "healthy", tmp_path / "verdict"
    healthy.touch()
    alloc = await cluster.run(checked(file_check(healthy), update=QUICK_UPDATE))
    await cluster.until(alloc, lambda a: a.healthy, "its health")
    call = cluster.server.remote.call
    before = await call(services.GET, GetRequest("web"))
    change = asyncio.create_task(call(services.GET, GetRequest("web", read=Read(before.index))))
    script = f"touch {tmp_path}/asked; {until_file(verdict)}; exit 2"
    slow = replace(file_check(healthy), command="sh", args=("-c", script), timeout=MINUTE)
    await cluster.server.submit(checked(slow, update=QUICK_UPDATE))
    await eventually((tmp_path / "asked").exists, "the new check")
    assert (await call(services.GET, GetRequest("web"))).index == before.index
    assert cluster.now(alloc).healthy is None
    verdict.touch()
    assert (await change).instances == ()
