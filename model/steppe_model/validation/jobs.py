"""The job block's own settings."""

from steppe_model.errors import quoted
from steppe_model.literals import choices
from steppe_model.spec.cron import check_cron, check_time_zone
from steppe_model.spec.job import Job, JobType, Parameterized, PayloadRule, Periodic
from steppe_model.validation import limits
from steppe_model.validation.batch import check_batch
from steppe_model.validation.gangs import check_gangs
from steppe_model.validation.groups import check_group
from steppe_model.validation.names import check_name, check_scope_name, check_variables
from steppe_model.validation.place import Place
from steppe_model.validation.rules import check_rules, check_spreads
from steppe_model.validation.scaling import largest_count
from steppe_model.validation.unsupported import refusal


def check_job(job: Job, at: Place) -> None:
    _check_identity(job, at)
    at.one_of("type", job.type, choices(JobType), "job type")
    at.between("priority", job.priority, 1, 100)
    for datacenter, place in at.each("datacenters", job.datacenters):
        check_name(datacenter, place, "a datacenter's name")
    check_variables(job.meta, at / "meta")
    check_rules(job, job.constraints, job.affinities, at, level="job")
    check_spreads(job, job.spreads, at)
    if job.periodic:
        _check_periodic(job.periodic, at / "periodic")
    if job.parameterized:
        _check_parameterized(job.parameterized, at / "parameterized")
    if job.launches_children and job.type in ("service", "system"):
        block = "periodic" if job.periodic else "parameterized"
        (at / block).wrong(f'a {block} job must have type "batch" or "sysbatch", not "{job.type}"')
    _check_groups(job, at)


def _check_identity(job: Job, at: Place) -> None:
    check_name(job.id, at / "id", "a job's id", limits.MAX_ID_BYTES)
    if " " in job.id and job.id.strip():
        (at / "id").wrong(f"the job's id {quoted(job.id)} may not hold a space")
    if not {".", ".."}.isdisjoint(job.id.split("/")):
        (at / "id").wrong(f"the job's id {quoted(job.id)} could not be named in a URL")
    if job.name != job.id:
        check_name(job.name, at / "name", "a job's name", limits.MAX_ID_BYTES)
    check_scope_name(job.namespace, at / "namespace", "the namespace")
    check_scope_name(job.node_pool, at / "node_pool", "the node pool")
    if job.region != "global":
        (at / "region").wrong(refusal("region", f"region = {quoted(job.region)}"))


def _check_groups(job: Job, at: Place) -> None:
    at.required("groups", job.groups, "a job needs at least one group")
    if not at.at_most("groups", job.groups, limits.MAX_GROUPS):
        return
    tasks = sum(len(group.tasks) for group in job.groups)
    at.between("groups", tasks, 0, limits.MAX_TOTAL_TASKS, "the number of tasks in all groups")
    at.distinct("groups", (group.name for group in job.groups), "group")
    for group, place in at.each("groups", job.groups):
        check_group(job, group, place)
    check_batch(job, at)
    check_gangs(job, at)
    total = sum(min(largest_count(group), limits.MAX_COUNT) for group in job.groups)
    at.between("groups", max(total, 0), 0, limits.MAX_TOTAL_COUNT, "the sum of the groups' counts")
    canaries = sum(min(it.update.canary, largest_count(it)) for it in job.groups if it.update)
    at.between(
        "groups", max(canaries, 0), 0, limits.MAX_CANARIES, "the sum of the groups' canaries"
    )


def _check_periodic(periodic: Periodic, at: Place) -> None:
    at.required("crons", periodic.crons, "a periodic block needs cron or crons")
    zone = "UTC"
    with (at / "time_zone").reporting():
        check_time_zone(periodic.time_zone)
        zone = periodic.time_zone
    if at.at_most("crons", periodic.crons, limits.MAX_CRONS):
        for expression, place in at.each("crons", periodic.crons):
            with place.reporting():
                check_cron(expression, zone)


def _check_parameterized(parameters: Parameterized, at: Place) -> None:
    at.one_of("payload", parameters.payload, choices(PayloadRule))
    required = set(parameters.meta_required)
    check_variables(dict.fromkeys(required.union(parameters.meta_optional), ""), at)
    for key, place in at.each("meta_optional", parameters.meta_optional):
        if key in required:
            place.wrong(f"{quoted(key)} is in both meta_required and meta_optional")
