"""What the rest of the server knows about consensus."""

from collections.abc import Awaitable, Callable, Iterable, Iterator, Sequence
from typing import NamedTuple, Protocol

from steppe_model.errors import UnavailableError

MAX_COMMAND_BYTES = 8 << 20


class NotLeaderError(UnavailableError):
    """This server does not lead in the term that the caller named."""


class Member(NamedTuple):
    """A server in the Raft configuration."""

    id: str  # drawn when its data directory is created, so a wiped disk is a new server
    name: str
    address: str  # host:port of its rpc port
    voter: bool
    tags: dict[str, str]  # datacenter, HTTP address and the like


class StateMachine(Protocol):
    """The replicated state, as Raft drives it."""

    def apply(self, index: int, command: bytes) -> bytes:
        """Apply one committed command. A refusal is a result; an exception stops the server."""

    def snapshot(self) -> Iterator[bytes]:
        """Capture the state now. Each part takes a few milliseconds to encode when asked for."""

    def estimated_size(self) -> int:
        """Of a snapshot taken now, in bytes. It should err low, and cost next to nothing."""

    def restore(self, index: int, parts: Iterable[bytes]) -> None:
        """Replace the state with a snapshot. If this raises, the state is as it was."""

    def rewind(self, index: int, parts: Iterable[bytes]) -> None:
        """`restore` for a snapshot that an operator gave, which is behind what has happened."""


class Consensus(Protocol):
    """One server's handle on the cluster. Everything runs on one asyncio loop."""

    @property
    def me(self) -> Member: ...

    @property
    def leader(self) -> Member | None:
        """The leader as far as this server knows."""

    @property
    def members(self) -> Sequence[Member]: ...

    def on_leadership(self, listener: Callable[[int | None], None]) -> None:
        """Hear the term once this server leads and has applied every earlier entry; then None."""

    async def propose(self, command: bytes) -> bytes:
        """Commit through whichever server leads; return the result once it is applied here too.

        Retries after an unknown outcome, so the command must carry a request id. Raises
        UnavailableError when no leader answers in a few seconds, OverloadedError past a limit.
        """

    async def propose_as_leader(self, command: bytes, term: int) -> bytes:
        """Commit only while leading in `term`, with no forwarding and no retry."""

    async def read_barrier(self) -> None:
        """Return once the local state holds every write acknowledged before the call."""

    def serve_as_leader(self, method: str, handler: Callable[[bytes], Awaitable[bytes]]) -> None:
        """Answer `call_leader(method, ...)` while this server leads."""

    async def call_leader(self, method: str, payload: bytes) -> bytes:
        """Run a handler on the leader, outside the log. A SteppeError keeps its class."""

    def serve_members(self, method: str, handler: Callable[[bytes], Awaitable[bytes]]) -> None:
        """Answer `call_member(..., method, ...)` from this cluster's servers."""

    async def call_member(
        self, member_id: str, method: str, payload: bytes, takes_s: float = 0.0
    ) -> bytes:
        """Run a handler on another server, once and outside the log. It gets `takes_s` longer."""

    def before_compaction(self, hook: Callable[[int], Awaitable[None]]) -> None:
        """Await `hook(index)` before this server's own snapshot replaces its log up to there."""

    async def remove_member(self, member_id: str) -> None:
        """Take a server out of the configuration, through whichever server leads."""

    async def transfer_leadership(self, member_id: str = "") -> None:
        """Have the leader hand over to that voter, or to the one most up to date."""

    def save_snapshot(self) -> Iterator[bytes]:
        """The state as it is now, as the chunks of a checksummed, versioned snapshot file."""

    async def restore_snapshot(self, content: bytes) -> None:
        """Verify a saved file, then make it the whole cluster's state. Members stay as they are.

        The log's index moves past the snapshot's, so that indexes in the state never go back.
        """
