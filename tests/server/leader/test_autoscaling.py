"""The leader takes no step that `job scale` would be refused. The node and its load are real."""

from steppe_model.api import cluster as cluster_api
from steppe_model.api import namespaces
from steppe_model.base import SECOND
from steppe_model.spec.job import Scaling
from steppe_model.state.cluster import Namespace, NamespaceCapabilities, SchedulerConfig
from steppe_server.leader.autoscaling import NOT_ACCEPTING
from tests.client.harness import job_of, running_cluster
from tests.support.records import make_task
from tests.support.waiting import eventually


async def test_a_step_waits_while_jobs_are_rejected_or_the_namespace_forbids_the_group(tmp_path):
    async with running_cluster(tmp_path, autoscaling_interval=SECOND // 2) as cluster:
        server = cluster.server

        async def reject_jobs(rejects):
            config = SchedulerConfig(reject_job_registration=rejects)
            request = cluster_api.SetSchedulerConfigRequest(config)
            await server.remote.call(cluster_api.SET_SCHEDULER, request)

        async def disable(*drivers):
            lists = NamespaceCapabilities(disabled_task_drivers=drivers)
            request = namespaces.PutNamespaceRequest(Namespace("default", capabilities=lists))
            await server.remote.call(namespaces.PUT, request)

        async def events(count):
            def stored():
                return server.state.jobs["default", "web"].scaling_events

            await eventually(lambda: len(stored()) >= count, f"{count} events")
            return stored()[::-1]

        await cluster.add_agent()
        scaling = Scaling(1, 2, target_memory=1, cooldown=5 * SECOND)
        await server.submit(job_of(make_task(memory_mb=20), scaling=scaling))
        await reject_jobs(True)
        (rejected,) = await events(1)
        assert (rejected.event_only, rejected.message) == (True, NOT_ACCEPTING)
        await disable("raw_exec")
        await reject_jobs(False)
        _, forbidden = await events(2)
        assert forbidden.event_only
        assert '"raw_exec"' in forbidden.message
        await disable()
        *_, step = await events(3)
        assert (step.previous_count, step.count) == (1, 2)
        await eventually(lambda: len(cluster.allocs()) == 2, "a second instance")
