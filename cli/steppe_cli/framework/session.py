"""One command's connection to the cluster."""

from steppe_cli.framework.stale import StaleRemote
from steppe_model.api import allocations, cluster, jobs, nodes
from steppe_model.api.common import GetRequest, ListRequest, Read
from steppe_model.api.method import Request, Response, Unary
from steppe_model.spec.job import StoredJob
from steppe_model.state.allocation import Allocation
from steppe_model.state.node import Node
from steppe_wire import pages, settings
from steppe_wire.blocking import BlockingRemote
from steppe_wire.synchronous import BlockingApi


class Session:
    """`call`, `feed` and `duplex` block. `api` is the same connection, for `steppe_wire`'s
    coroutines, which the SDK shares.
    """

    def __init__(
        self,
        addresses: str | None,
        namespace: str | None,
        token: str | None = None,
        ca_cert: str | None = None,
        client_cert: str | None = None,
        client_key: str | None = None,
        stale: bool = False,
    ) -> None:
        self.given_namespace = namespace
        self.namespace = settings.namespace_name(namespace)
        tls = settings.certificates(ca_cert, client_cert, client_key)
        self._remote = remote = (StaleRemote if stale else BlockingRemote)(
            settings.server_addresses(addresses), tls=tls, token=settings.access_token(token)
        )
        self.call, self.feed, self.duplex = remote.call, remote.feed, remote.duplex
        self.api = BlockingApi(remote)

    def close(self) -> None:
        self._remote.close()

    def list_all(self, method: Unary[Request, Response], request: Request) -> Response:
        """A list of any length, read page by page."""
        return pages.whole(self.call, method, request)

    def get_request(self, name: str, read: Read | None = None) -> GetRequest:
        return GetRequest(id=name, namespace=self.namespace, read=read or Read())

    def get_job(self, namespace: str, job_id: str) -> StoredJob:
        return self.call(jobs.GET, GetRequest(id=job_id, namespace=namespace)).job

    def get_allocation(self, alloc_id: str) -> Allocation:
        return self.call(allocations.GET, self.get_request(alloc_id)).allocation

    def node_allocations(self, node_id: str) -> list[Allocation]:
        request = allocations.ListAllocationsRequest(namespace=self.namespace, node_id=node_id)
        return list(self.list_all(allocations.LIST, request).allocations)

    def list_nodes(self) -> tuple[Node, ...]:
        return self.list_all(nodes.LIST, ListRequest()).nodes

    def cluster_status(self) -> cluster.ClusterStatus:
        return self.call(cluster.STATUS, cluster.StatusRequest(probe=True))
