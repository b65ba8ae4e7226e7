"""One log line for each write and each command run in a task, whatever the log level."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import structlog

from steppe_model.api import acl, certificates, cluster, nodes, rebalances, results
from steppe_model.api.common import Written
from steppe_model.api.method import Method
from steppe_model.api.variables import WRITE, VariableResponse
from steppe_model.node_protocol.calls import NodeCall, NodeReply
from steppe_server.access.identity import Caller, Identity
from steppe_wire.agent_log import AUDIT

_ALSO_AUDITED = (acl.BOOTSTRAP, acl.PUT_TOKEN, acl.PUT_ROLE, WRITE, cluster.SAVE, results.UPLOAD)
_NAME_FIELDS = ("namespace", "id", "name", "path", "action", "alloc_id", "node_id")
_RECORD_FIELDS = ("job", "variable", "namespace", "pool", "quota", "policy", "token", "role")
_NODE_ACTIONS = ("exec", "restart", "signal", "apply_meta", "collect")
MAX_NAME = 256

log = structlog.wrap_logger(None, wrapper_class=structlog.BoundLogger)


def _node_actions(call: NodeCall) -> list[str]:
    """`apply_meta` with no changes is how a node's metadata is read."""
    actions = [each for each in _NODE_ACTIONS if getattr(call, each)]
    if call.apply_meta and not (call.apply_meta.set or call.apply_meta.unset):
        actions.remove("apply_meta")
    return actions


def is_audited(method: Method[Any, Any], request: object) -> bool:
    if isinstance(request, NodeCall):
        return method is nodes.CALL and bool(_node_actions(request))
    return method.response is Written or method in _ALSO_AUDITED


def _subject(request: object) -> dict[str, str]:
    """Only names. Anything else in a request may be a secret, a command's arguments too."""
    found: dict[str, str] = {}
    inner = [getattr(request, field, None) for field in _RECORD_FIELDS]
    for record in filter(None, [request, *inner]):
        for name in _NAME_FIELDS:
            if isinstance(value := getattr(record, name, None), str):
                found[name] = value
    if isinstance(request, NodeCall):
        found["action"] = ",".join(_node_actions(request))
        found["program"] = request.exec.command[0] if request.exec and request.exec.command else ""
    if isinstance(request, certificates.RevokeRequest):
        found["id"] = ",".join(each.serial for each in request.revocations)
    if isinstance(request, rebalances.StartRebalanceRequest):
        found["id"] = ",".join(dict.fromkeys("/".join(each.job_key) for each in request.moves))
    return {name: value[:MAX_NAME] for name, value in found.items() if value}


def _origin_fields(caller: Caller) -> dict[str, str]:
    origin, via = caller.origin, caller.via
    found = {"address": origin.address, "certificate": origin.serial, "holder": origin.holder}
    if via:
        found |= {"via": via.address, "via_certificate": via.serial}
    return {name: value for name, value in found.items() if value}


class AuditRecord:
    def __init__(self, method: Method[Any, Any], request: object, caller: Caller) -> None:
        self.fields: dict[str, str | int] = {
            "who": "an unknown token",
            "what": f"{method.service}.{method.name}",
            **_origin_fields(caller),
            **_subject(request),
        }
        self.outcome = ""  # known once the last answer has been given
        self._names_token = method in (acl.PUT_TOKEN, acl.DELETE_TOKEN)
        self._is_exec = isinstance(request, NodeCall) and request.exec is not None

    def name(self, identity: Identity) -> None:
        self.fields["who"] = identity.rights.who
        if identity.token and identity.token.name:
            self.fields["token_name"] = identity.token.name

    def note(self, response: object) -> None:
        """A caller may hang up on a stream as soon as it has the last answer."""
        if isinstance(response, Written):
            self.outcome = "ok"
            if response.job_id:
                self.fields["id"] = response.job_id
            if response.job_version is not None:
                self.fields["job_version"] = response.job_version
        elif isinstance(response, results.Uploaded):
            self.outcome, self.fields["id"] = "ok", response.digest
        elif isinstance(response, acl.TokenResponse):
            self.fields["id"] = response.token.id
        elif isinstance(response, VariableResponse) and response.conflict:
            self.outcome = "conflict"
        elif isinstance(response, NodeReply) and response.exit_code is not None:
            self.outcome = "ok"
            self.fields["exit_code"] = response.exit_code
        elif isinstance(response, NodeReply) and not self._is_exec:
            self.outcome = "ok"

    def write(self, outcome: str) -> None:
        if self._names_token and outcome != "ok":
            self.fields.pop("id", None)  # a secret is easily given for an id: both are UUIDs
        log.info(AUDIT, outcome=outcome, **self.fields)


@contextmanager
def audited(
    method: Method[Any, Any], request: object, caller: Caller
) -> Iterator[AuditRecord | None]:
    if not is_audited(method, request):
        yield None
        return
    audit = AuditRecord(method, request, caller)
    try:
        yield audit
    except Exception as error:
        # The class alone: a message may quote the request.
        audit.write(type(error).__name__.removesuffix("Error").lower())
        raise
    except BaseException:
        audit.write(audit.outcome or "abandoned")
        raise
    audit.write(audit.outcome or "ok")
