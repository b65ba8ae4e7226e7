"""Naming a job's versions."""

from steppe_fsm.commands import TagVersion, UntagVersion
from steppe_model.api import jobs
from steppe_model.api.common import Written
from steppe_model.errors import InvalidError, quoted
from steppe_server.operations.registry import Context, unary

MAX_NAME = 128
MAX_DESCRIPTION = 1024


def _check_name(name: str) -> None:
    if not (0 < len(name) <= MAX_NAME and name.isprintable()):
        raise InvalidError(f"a tag's name has 1 to {MAX_NAME} printable characters")
    if "/" in name or name in (".", ".."):
        raise InvalidError(f"the tag {quoted(name)} could not be part of a URL's path")
    if name.isdecimal():
        raise InvalidError(f"the tag {quoted(name)} would be taken for a version's number")


@unary(jobs.TAG)
async def tag(context: Context, request: jobs.TagJobRequest) -> Written:
    _check_name(request.name)
    key = request.namespace, request.id
    if request.unset:
        if request.version is not None or request.description:
            raise InvalidError("a tag is unset by its name alone")
        return await context.store.write(UntagVersion(key, request.name), request.request_id)
    if len(request.description) > MAX_DESCRIPTION:
        raise InvalidError(f"a tag's description has at most {MAX_DESCRIPTION} characters")
    command = TagVersion(key, request.name, request.version, request.description)
    return await context.store.write(command, request.request_id)
