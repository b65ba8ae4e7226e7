"""A document to a valid job: what depends on context, and what the record holds otherwise."""

from collections.abc import Callable, Iterable, Sequence
from typing import Any, NamedTuple

from steppe_jobspec.convert.records import RecordBuilder, changed, overlaid
from steppe_jobspec.convert.task_networks import hoist_task_networks, ports_of
from steppe_jobspec.decode.document import Document
from steppe_jobspec.decode.sources import read_document
from steppe_jobspec.schema import jobs, resources, services, tasks
from steppe_jobspec.schema.table import Block
from steppe_jobspec.text.places import Section, located
from steppe_model import validation
from steppe_model.base import Record
from steppe_model.errors import InvalidError, Problem
from steppe_model.literals import choices
from steppe_model.spec import defaults
from steppe_model.spec.job import Group, Job, JobSource, JobType, Network, Periodic, Scaling, Volume
from steppe_model.spec.shutdown import NO_SHUTDOWN_DELAY
from steppe_model.spec.task import LogConfig, Resources, Service, Task


class ParsedJob(NamedTuple):
    """A valid job with its defaults filled in, and what its author should hear about it."""

    job: Job
    warnings: tuple[str, ...]


def to_job(document: Document) -> ParsedJob:
    """Raises one InvalidError that lists every error, one a line."""
    written, notes = _convert(document, validation.submission_problems)
    job = defaults.with_defaults(written)
    return ParsedJob(job, (*notes, *validation.warnings(job)))


def to_draft(document: Document) -> tuple[Job, tuple[str, ...]]:
    """The job as written and the warnings from reading it, for a caller that validates it next."""
    return _convert(document, lambda _: ())


def refuse_at_lines(source: JobSource, problems: Sequence[Problem]) -> None:
    """Raises for the problems that only a cluster can find in a job, each with its line."""
    try:
        document = read_document(source)
    except InvalidError:  # it reads files or variables that only its author has
        raise InvalidError("\n".join(each.message for each in problems)) from None
    _convert(document, lambda _: problems)


def _convert(
    document: Document, problems: Callable[[Job], Iterable[Problem]]
) -> tuple[Job, tuple[str, ...]]:
    builder = RecordBuilder()
    for place, message in document.deferred_errors:
        builder.diagnostics.add(place, message)
    written = _Converter(builder, document.data).job()
    for problem in problems(written):
        builder.note(written, problem)
    builder.diagnostics.check()
    notes = dict.fromkeys(located(*note) for note in (*document.warnings, *builder.warnings))
    return written, tuple(notes)


class _Converter:
    def __init__(self, builder: RecordBuilder, job: Section) -> None:
        self._builder = builder
        self._make = builder.make
        self._job = job
        # A misspelt type is one error, and not one more for each policy that it lacks.
        self._type: JobType = job["Type"] if job["Type"] in choices(JobType) else "service"

    def job(self) -> Job:
        section = self._job
        if section["Stop"]:
            self._builder.ignore(jobs.JOB.by_key["Stop"], section, "submitting a job starts it")
        job: Job = self._make(
            jobs.JOB,
            section,
            id=section["ID"] or section["Name"] or "",
            groups=tuple(self._group(group) for group in section["TaskGroups"] or ()),
            periodic=self._periodic(section["Periodic"]),
        )
        return job

    def _periodic(self, section: Section | None) -> Periodic | None:
        if section is None:
            return None
        if single := section["Spec"]:
            place = section.where("Spec")
            if section["Specs"]:
                self._builder.diagnostics.add(
                    place, 'a periodic block has "cron" or "crons", not both'
                )
            section = changed(section)
            section.put("Specs", [single], place)
        periodic: Periodic = self._make(jobs.PERIODIC, section)
        return periodic

    def _group(self, section: Section) -> Group:
        section, notes = hoist_task_networks(section)
        self._builder.warnings += notes
        if section["ShutdownDelay"] == 0:
            section = changed(section, ShutdownDelay=NO_SHUTDOWN_DELAY)
        job, kind = self._job, self._type
        count, scaling = self._count(section)
        volumes = section["Volumes"] or {}
        group: Group = self._make(
            jobs.GROUP,
            section,
            count=count,
            scaling=scaling,
            tasks=tuple(self._task(task, section) for task in section["Tasks"] or ()),
            services=self._services(section),
            network=self._network(section["Networks"] or []),
            volumes=tuple(self._volume(volumes[name]) for name in sorted(volumes)),
            restart=self._policy(
                tasks.RESTART, defaults.default_restart(kind), section["RestartPolicy"]
            ),
            reschedule=self._policy(
                jobs.RESCHEDULE,
                defaults.default_reschedule(kind),
                job["Reschedule"],
                section["ReschedulePolicy"],
            ),
            update=self._policy(
                jobs.UPDATE, defaults.default_update(kind), job["Update"], section["Update"]
            ),
            migrate=self._policy(
                jobs.MIGRATE, defaults.default_migrate(kind), job["Migrate"], section["Migrate"]
            ),
        )
        return group

    def _policy(self, block: Block, default: Record | None, *layers: Section | None) -> Any:
        section = overlaid(*layers)
        # Nomad's API shows a policy that a type of job lacks as one of zeros.
        if section is None or (default is None and not any(section.values())):
            return None
        return self._make(block, section, default)

    def _count(self, group: Section) -> tuple[int, Scaling | None]:
        """The count and the least count each default to the other."""
        count, scaling = group["Count"], group["Scaling"]
        least = None if scaling is None else scaling["Min"]
        if each := group.get("Each"):
            if count not in (None, len(each)):
                message = f"each has {len(each):,} elements, so count cannot be {count:,}"
                self._builder.diagnostics.add(group.where("Count"), message)
            count = len(each)
        elif count is None:
            count = 1 if least is None else least
        if scaling is None:
            return count, None
        return count, self._make(jobs.SCALING, scaling, min=count if least is None else least)

    def _network(self, sections: list[Section]) -> Network | None:
        if not sections:
            return None
        for extra in sections[1:]:
            self._builder.diagnostics.add(
                extra.place, "a group has one network block; merge the two"
            )
        given = [port for section in sections for port in ports_of(section)]
        ports = [self._make(resources.PORT, port) for port in given]
        network: Network = self._make(resources.NETWORK, sections[0], ports=tuple(ports))
        return network

    def _volume(self, section: Section) -> Volume:
        if section["Type"] == "csi":  # refused once, and not again for each of its settings
            section = changed(section, AccessMode="", AttachmentMode="")
            section.places.pop("MountOptions", None)
        volume: Volume = self._make(jobs.VOLUME, section)
        return volume

    def _services(self, owner: Section) -> tuple[Service, ...]:
        return tuple(self._service(service) for service in owner["Services"] or ())

    def _service(self, section: Section) -> Service:
        shared = section["CheckRestart"]
        if shared is not None and section["Checks"]:
            section = changed(section, Checks=[_inheriting(c, shared) for c in section["Checks"]])
        service: Service = self._make(services.SERVICE, section)
        return service

    def _task(self, section: Section, group: Section) -> Task:
        fields: dict[str, Any] = {"services": self._services(section)}
        if section["RestartPolicy"] is not None:
            default = defaults.default_restart(self._type)
            layers = group["RestartPolicy"], section["RestartPolicy"]
            fields["restart"] = self._policy(tasks.RESTART, default, *layers)
        if section["Resources"] is not None:
            fields["resources"] = self._resources(section["Resources"])
        if section["LogConfig"] is not None:
            fields["logs"] = self._logs(section["LogConfig"])
        if section["DispatchPayload"] is not None:
            fields["dispatch_payload_file"] = section["DispatchPayload"]["File"]
        task: Task = self._make(tasks.TASK, section, **fields)
        return task

    def _resources(self, section: Section) -> Resources:
        if section["Cores"]:
            if section["CPU"]:
                message = 'a task reserves "cpu" or "cores", not both'
                self._builder.diagnostics.add(section.where("Cores") or section.title, message)
            section = changed(section, CPU=0)
        made: Resources = self._make(resources.RESOURCES, section)
        return made

    def _logs(self, section: Section) -> LogConfig:
        if section["Enabled"] is False:
            enabled = resources.LOGS.by_key["Enabled"]
            self._builder.ignore(enabled, section, "use disabled = true")
        logs: LogConfig = self._make(resources.LOGS, section)
        return logs


def _inheriting(check: Section, shared: Section) -> Section:
    """A check's own check_restart takes the limit and grace that it omits from the service's."""
    own = check["CheckRestart"]
    if own is None:
        return check
    missing = {key: shared[key] for key in ("Limit", "Grace") if key not in own.places}
    return changed(check, CheckRestart=changed(own, **missing))
