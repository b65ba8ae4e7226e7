"""Rotated log files, named `<task>.<stream>.<number>` with the newest highest."""

import contextlib
import os
import stat

LONGEST_WHOLE_LINE = 32 * 1024  # a longer line may be split between two files
MAX_OWN_LOG_BYTES = 1024 * 1024
_OPEN_FLAGS = os.O_WRONLY | os.O_CREAT | os.O_APPEND | os.O_NOFOLLOW | os.O_NONBLOCK


def log_numbers(directory: str | int, name: str) -> list[int]:
    """The numbers of the files that a stream has now, oldest first."""
    split = (entry.rpartition(".") for entry in os.listdir(directory))
    return sorted(int(end) for stem, _, end in split if stem == name and end.isdecimal())


def limit_own_log(file: int) -> None:
    """The supervisor logs only mishaps, so a full log is one that repeats, and begins again."""
    if os.fstat(file).st_size > MAX_OWN_LOG_BYTES:
        os.ftruncate(file, 0)


class RotatingLog:
    """Appends to the newest file of a stream. Tasks can write here too, so no link is followed."""

    def __init__(self, directory: str, name: str, max_files: int, max_bytes: int) -> None:
        self._name = name
        self._max_files = max_files
        self._max_bytes = max_bytes
        self._enough = max_bytes - min(LONGEST_WHOLE_LINE, max_bytes // 2)
        self._at_line_end = False
        self._directory = os.open(directory, os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW)
        self._number = max(log_numbers(self._directory, name), default=0)
        try:
            self._file, self._size = self._open(self._number)
        except OSError:
            os.close(self._directory)
            raise

    def write(self, data: bytes) -> None:
        while data:
            if self._size >= self._max_bytes or (self._at_line_end and self._size >= self._enough):
                self._rotate()
            # Output arrives cut anywhere, so take the first line end once a file is nearly full.
            line_end = data.find(b"\n", max(0, self._enough - self._size - 1)) + 1 or len(data)
            written = os.write(self._file, data[: min(line_end, self._max_bytes - self._size)])
            self._size += written
            self._at_line_end = data[written - 1 : written] == b"\n"
            data = data[written:]

    def close(self) -> None:
        os.close(self._file)
        os.close(self._directory)

    def _open(self, number: int) -> tuple[int, int]:
        name = f"{self._name}.{number}"
        file = os.open(name, _OPEN_FLAGS, 0o644, dir_fd=self._directory)
        status = os.fstat(file)
        if not stat.S_ISREG(status.st_mode):
            os.close(file)
            raise OSError(f"{name} is not a regular file")
        return file, status.st_size

    def _rotate(self) -> None:
        opened = self._open(self._number + 1)
        os.close(self._file)
        self._file, self._size = opened
        self._number += 1
        for number in log_numbers(self._directory, self._name):
            if number <= self._number - self._max_files:
                with contextlib.suppress(FileNotFoundError):
                    os.unlink(f"{self._name}.{number}", dir_fd=self._directory)
