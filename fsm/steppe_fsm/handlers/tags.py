"""Names for a job's versions. A version has at most one, and is kept while it has."""

from msgspec.structs import replace

from steppe_fsm.commands import TagVersion, UntagVersion
from steppe_fsm.handlers import versions
from steppe_fsm.store.lookup import find_job
from steppe_fsm.store.transaction import Transaction
from steppe_model.api.common import Written
from steppe_model.errors import ConflictError
from steppe_model.spec.history import numbered_version, tagged_version
from steppe_model.spec.job import StoredJob, VersionTag

MAX_TAGS = 256  # of one job


def apply(tx: Transaction, command: TagVersion) -> Written:
    current = find_job(tx.state, command.job_key)
    history = tx.state.history(current.key)
    target = current if command.version is None else numbered_version(history, command.version)
    others = {each.tag.name: each for each in history if each.tag and each is not target}
    if command.name in others:
        raise ConflictError(
            f'version {others[command.name].version} of job "{current.job.id}" already has the'
            f' tag "{command.name}"; unset it first'
        )
    if len(others) >= MAX_TAGS:
        raise ConflictError(f"a job has at most {MAX_TAGS} tags; unset one first")
    written = _set_tag(tx, target, VersionTag(command.name, command.description, tx.now))
    if target.tag and target.tag.name != command.name:
        lost = f'Version {target.version} had the tag "{target.tag.name}", which this one replaces.'
        return replace(written, warnings=(lost,))
    return written


def unset(tx: Transaction, command: UntagVersion) -> Written:
    current = find_job(tx.state, command.job_key)
    written = _set_tag(tx, tagged_version(tx.state.history(current.key), command.name), None)
    versions.prune(tx, current.key)
    return written


def _set_tag(tx: Transaction, target: StoredJob, tag: VersionTag | None) -> Written:
    state = tx.state
    tx.put(state.versions, replace(state.versions[*target.key, target.revision], tag=tag))
    # The job's own row changes in any case, since reads of its history wait on that.
    current = state.jobs[target.key]
    own_tag = tag if current.revision == target.revision else current.tag
    tx.put(state.jobs, replace(current, tag=own_tag, modify_index=tx.index))
    return Written(tx.index, (), target.job.id, target.revision, target.version)
