"""Puts together all that drivers and hooks know about a task."""

from steppe_client.context import UNSET, TaskContext, TaskControl, TaskDirs, interpolate
from steppe_client.hooks import environment
from steppe_client.hooks.gang import gang_variables
from steppe_client.hooks.volumes import mounts_of
from steppe_model.api.method import Api
from steppe_model.node_protocol.stream import Gang
from steppe_model.spec.drivers import driver_spec
from steppe_model.spec.job import StoredJob
from steppe_model.state.allocation import Allocation, TaskGrant
from steppe_model.state.node import NodeFacts


def task_context(
    alloc: Allocation,
    job: StoredJob,
    facts: NodeFacts,
    node_values: dict[str, str],
    dirs: TaskDirs,
    hook_env: dict[str, str],
    api: Api,
    control: TaskControl,
    gang: Gang | None = None,
) -> TaskContext:
    group = job.job.group(alloc.group)
    assert group is not None
    task = next(task for task in group.tasks if task.name == dirs.name)
    driver, grant = driver_spec(task.driver), alloc.grant.tasks.get(task.name, TaskGrant())
    variables = environment.group_variables(alloc, job, group, node_values)
    variables |= environment.device_variables(task, grant, facts)
    variables |= environment.task_variables(
        task, grant, dirs, driver.isolates_files, node_values | variables
    )
    if gang:
        variables |= gang_variables(gang, alloc, group, grant, facts, variables["NOMAD_ALLOC_DIR"])
    env = environment.as_environment(variables)
    if not driver.isolates_devices:
        env |= environment.gpu_variables(grant, facts)
    known = UNSET | node_values | variables | env | hook_env
    env |= {interpolate(k, known): interpolate(v, known) for k, v in task.env.items()}
    return TaskContext(
        alloc=alloc,
        job=job,
        group=group,
        task=task,
        dirs=dirs,
        isolated=driver.isolates_files,
        env=env | hook_env,
        node_values=node_values | variables,
        mounts=mounts_of(task, group, alloc.index, facts, known),
        api=api,
        control=control,
    )
