"""Read and operate the cluster as a whole."""

from steppe_model.api.common import DeleteRequest, Empty, Read, Written
from steppe_model.api.method import Duplex, Feed, Unary
from steppe_model.base import Record
from steppe_model.node_protocol.calls import LogLevel, LogLine
from steppe_model.state.cluster import SchedulerConfig, Server

MAX_SNAPSHOT_BYTES = 4 << 30  # of a file to restore


class StatusRequest(Record, frozen=True):
    """Asks one server for its view. It answers even without a leader."""

    probe: bool = False  # ask each member whether it is alive


class ClusterStatus(Record, frozen=True):
    """One server's view of the cluster."""

    server_id: str = ""  # of the server that answers
    leader: str = ""  # its rpc address; empty while there is none
    servers: tuple[Server, ...] = ()
    acl_enabled: bool = False
    index: int = 0  # applied on the server that answers


class MetricsText(Record, frozen=True):
    """One server's figures, in Prometheus's text format."""

    text: str = ""


class MonitorRequest(Record, frozen=True):
    """Names an agent. With neither id, it is the server that answers."""

    level: LogLevel = "info"  # the lowest to send
    node_id: str = ""
    server_id: str = ""  # or its name or address, or "leader"


class LogLines(Record, frozen=True):
    """The next lines of a log. There are none if a second has passed without any."""

    lines: tuple[LogLine, ...] = ()


class TransferRequest(Record, frozen=True):
    """Names the next leader."""

    id: str = ""  # unset: the voter that is most up to date


class SnapshotChunk(Record, frozen=True):
    """The next bytes of a snapshot file."""

    data: bytes = b""
    without_keys: bool = False  # restore it even if servers lack keys that its variables need


class SchedulerConfigResponse(Record, frozen=True):
    """The settings of placement."""

    config: SchedulerConfig = SchedulerConfig()
    index: int = 0


class SetSchedulerConfigRequest(Record, frozen=True):
    """Replaces the settings of placement."""

    config: SchedulerConfig = SchedulerConfig()
    check_index: int | None = None  # the modify_index that they must have now
    request_id: str = ""


class AdoptNodesRequest(Record, frozen=True):
    """Names a cluster that is gone for good. Its nodes join this one, and stop their tasks."""

    id: str = ""
    request_id: str = ""


SERVICE = "Cluster"
STATUS = Unary(SERVICE, "Status", StatusRequest, ClusterStatus)
METRICS = Unary(SERVICE, "Metrics", Empty, MetricsText)
MONITOR = Feed(SERVICE, "Monitor", MonitorRequest, LogLines)
REMOVE_SERVER = Unary(SERVICE, "RemoveServer", DeleteRequest, Written)
TRANSFER = Unary(SERVICE, "TransferLeadership", TransferRequest, Written)
SAVE = Feed(SERVICE, "SaveSnapshot", Read, SnapshotChunk)
RESTORE = Duplex(SERVICE, "RestoreSnapshot", SnapshotChunk, Written)
GET_SCHEDULER = Unary(SERVICE, "GetSchedulerConfig", Read, SchedulerConfigResponse)
SET_SCHEDULER = Unary(SERVICE, "SetSchedulerConfig", SetSchedulerConfigRequest, Written)
COLLECT = Unary(SERVICE, "Collect", Empty, Written)
ADOPT_NODES = Unary(SERVICE, "AdoptNodes", AdoptNodesRequest, Written)
