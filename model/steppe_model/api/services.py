"""Read the service catalogue."""

from collections.abc import Iterable

from steppe_model.api.common import GetRequest, ListRequest
from steppe_model.api.method import Unary
from steppe_model.base import DEFAULT_NAMESPACE, Record
from steppe_model.state.allocation import ServiceEndpoint


class ServiceInstance(Record, frozen=True):
    """An endpoint, and the allocation behind it."""

    endpoint: ServiceEndpoint = ServiceEndpoint()
    namespace: str = DEFAULT_NAMESPACE
    job_id: str = ""
    alloc_id: str = ""
    node_id: str = ""
    node_name: str = ""
    datacenter: str = ""
    create_index: int = 0
    modify_index: int = 0


class ServiceInstances(Record, frozen=True):
    """The instances of one service; none for an unknown name."""

    instances: tuple[ServiceInstance, ...] = ()
    index: int = 0


class ServiceName(Record, frozen=True):
    """A service, with the tags of the instances that were asked for."""

    namespace: str = DEFAULT_NAMESPACE
    name: str = ""
    tags: tuple[str, ...] = ()


class ServiceList(Record, frozen=True):
    """A page of services."""

    services: tuple[ServiceName, ...] = ()
    next_token: str = ""
    index: int = 0


def spelling_of(name: str, known: Iterable[str]) -> str:
    """The known name that equals it but for case. Of several, lower case wins."""
    lower = name.lower()
    return max((each for each in known if each.lower() == lower), default=lower)


SERVICE = "Services"
GET = Unary(SERVICE, "Get", GetRequest, ServiceInstances)
RESOLVE = Unary(SERVICE, "Resolve", GetRequest, ServiceInstances)
LIST = Unary(SERVICE, "List", ListRequest, ServiceList)
