"""Who may do what."""

from steppe_model.base import Record, Timestamp

ANONYMOUS_POLICY = "anonymous"  # applies to requests with no token
WORKLOAD_PREFIX = "workload:"


def workload_token(alloc_id: str, node_secret: str) -> str:
    """What a node shows to read on behalf of one of its allocations."""
    return f"{WORKLOAD_PREFIX}{alloc_id}:{node_secret}"


class Permission(Record, frozen=True):
    """Capabilities on the objects of one kind whose names match a pattern."""

    kind: str = ""  # namespace, variables, node_pool, host_volume, node, agent or operator
    pattern: str = ""  # * matches any text
    path: str = ""  # for variables: a pattern too, within the namespaces that `pattern` matches
    capabilities: tuple[str, ...] = ()


class AclPolicy(Record, frozen=True):
    """Named rules, in Nomad's policy format."""

    name: str = ""
    description: str = ""
    rules: str = ""
    permissions: tuple[Permission, ...] = ()  # what the server read in the rules
    job_namespace: str = ""  # with job_id: that job's templates may read what the rules allow
    job_id: str = ""
    create_index: int = 0
    modify_index: int = 0


class AclToken(Record, frozen=True):
    """A token without its secret, which is shown once and stored only as a hash."""

    id: str = ""  # Nomad's accessor id
    name: str = ""
    type: str = "client"  # client or management
    policies: tuple[str, ...] = ()
    expires: Timestamp = 0
    create_time: Timestamp = 0
    create_index: int = 0
    modify_index: int = 0
