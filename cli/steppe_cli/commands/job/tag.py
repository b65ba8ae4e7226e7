"""`steppe job tag`: names for a job's versions."""

from steppe_cli.framework import find
from steppe_cli.framework.common_flags import connected
from steppe_cli.framework.flags import INDEX, Group, argument, option
from steppe_cli.framework.session import Session
from steppe_cli.output.terminal import echo, warn
from steppe_model.api import jobs

tag = Group(name="tag", help="Name a job's versions, so that they are kept.")

_name_flag = option("name", "NAME", "The tag.", required=True)


@tag.command()
@argument("job")
@_name_flag
@option("version", "N", "The version to tag, in place of the latest.", type=INDEX)
@option("description", "TEXT", "What the version is.", default="")
@connected
def apply(session: Session, job: str, name: str, version: int | None, description: str) -> None:
    """Tag a version, so that it is kept and `job revert` finds it by name.

    \b
      steppe job tag apply -name known-good web
    """
    namespace, job_id = find.job_key(session, job)
    request = jobs.TagJobRequest(job_id, namespace, name, version, description)
    written = session.call(jobs.TAG, request)
    warn(written.warnings)
    echo(f'Version {written.job_version} of job "{job_id}" is tagged "{name}"')


@tag.command()
@argument("job")
@_name_flag
@connected
def unset(session: Session, job: str, name: str) -> None:
    """Remove a tag. Its version is then kept no longer than any other.

    \b
      steppe job tag unset -name known-good web
    """
    namespace, job_id = find.job_key(session, job)
    session.call(jobs.TAG, jobs.TagJobRequest(job_id, namespace, name, unset=True))
    echo(f'Tag "{name}" removed from job "{job_id}"')
