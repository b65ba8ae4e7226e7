"""Files beneath a directory that a task can change while the agent works in it.

Paths come with their links already resolved and checked. Each step from the root then refuses a
link, so one that a task swaps in meanwhile leads nowhere.
"""

import contextlib
import errno
import os
import stat
import uuid
from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO

Owner = tuple[int, int]  # uid and gid; -1 leaves one as it is
_DIRECTORY = os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW


@contextlib.contextmanager
def directory(
    root: Path, path: Path, *, create: bool = False, owner: Owner | None = None
) -> Iterator[int]:
    """A descriptor of the directory. Those that are created on the way go to `owner`."""
    current = os.open(root, _DIRECTORY)
    try:
        for name in path.relative_to(root).parts:
            inner = open_child(current, name, create=create, owner=owner)
            os.close(current)
            current = inner
        yield current
    finally:
        os.close(current)


def open_child(parent: int, name: str, *, create: bool, owner: Owner | None) -> int:
    made = False
    if create:
        with contextlib.suppress(FileExistsError):
            os.mkdir(name, dir_fd=parent)
            made = True
    child = os.open(name, _DIRECTORY, dir_fd=parent)
    if made:
        try:
            os.fchmod(child, 0o755)
            os.fchown(child, *(owner or (-1, -1)))
        except OSError:
            os.close(child)
            raise
    return child


def open_file(root: Path, path: Path) -> BinaryIO:
    """A regular file; a pipe or a device could block for ever."""
    with directory(root, path.parent if path != root else root) as parent:
        file = os.open(path.name, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK, dir_fd=parent)
    if not stat.S_ISREG(os.fstat(file).st_mode):
        os.close(file)
        raise OSError(errno.EINVAL, "Not a regular file")
    return open(file, "rb")


def read(root: Path, path: Path, limit: int) -> bytes:
    with open_file(root, path) as file:
        data = file.read(limit + 1)
    if len(data) > limit:
        raise OSError(errno.EFBIG, f"Larger than {limit} bytes")
    return data


def replace(root: Path, path: Path, data: bytes, mode: int, owner: Owner | None = None) -> None:
    """Write the file so that a reader sees all of the old one or all of the new."""
    draft = f".{uuid.uuid4().hex}"
    with directory(root, path.parent if path != root else root, create=True) as parent:
        created = os.open(draft, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600, dir_fd=parent)
        try:
            with open(created, "wb") as file:
                file.write(data)
                file.flush()
                os.fchown(created, *(owner or (-1, -1)))
                os.fchmod(created, mode)
                os.fsync(created)  # a task that is restarted after a power cut is not given it anew
            os.rename(draft, path.name, src_dir_fd=parent, dst_dir_fd=parent)
        except OSError:
            os.unlink(draft, dir_fd=parent)
            raise
