"""The image that holds a group's network. It is built here, so that no registry is needed."""

import io
import struct
import tarfile

from steppe_model.errors import InvalidError

PAUSE_IMAGE = "localhost/steppe-pause:1"
PAUSE_COMMAND = "/pause"

# For each architecture, its ELF number and a loop around a system call that sleeps for ever.
_PROGRAMS = {
    "amd64": (
        62,
        bytes.fromhex(
            "b822000000"  # mov eax, 34 (pause)
            "0f05"  # syscall
            "ebf7"  # jmp to the start
        ),
    ),
    "arm64": (
        183,
        struct.pack(
            "<7I",
            *(0xD2800000 + register for register in range(4)),  # mov x0..x3, #0
            0xD2800928,  # mov x8, #73 (ppoll)
            0xD4000001,  # svc #0
            0x17FFFFFA,  # b to the start
        ),
    ),
}
_BASE_ADDRESS = 0x400000
_FILE_HEADER = struct.Struct("<16sHHIQQQIHHH6x")
_SEGMENT_HEADER = struct.Struct("<IIQQQQQQ")


def pause_program(architecture: str) -> bytes:
    """A static ELF executable of one readable and executable segment."""
    if architecture not in _PROGRAMS:
        raise InvalidError(
            f"bridge networks on {architecture} need the docker plugin's infra_image"
        )
    machine, code = _PROGRAMS[architecture]
    first, second = _FILE_HEADER.size, _SEGMENT_HEADER.size
    size, entry = first + second + len(code), _BASE_ADDRESS + first + second
    header = _FILE_HEADER.pack(
        b"\x7fELF\2\1\1", 2, machine, 1, entry, first, 0, 0, first, second, 1
    )
    segment = _SEGMENT_HEADER.pack(1, 5, 0, _BASE_ADDRESS, _BASE_ADDRESS, size, size, 0x10000)
    return header + segment + code


def pause_archive(architecture: str) -> bytes:
    program = pause_program(architecture)
    member = tarfile.TarInfo(PAUSE_COMMAND.lstrip("/"))
    member.size, member.mode = len(program), 0o555
    archive = io.BytesIO()
    with tarfile.open(fileobj=archive, mode="w") as tar:
        tar.addfile(member, io.BytesIO(program))
    return archive.getvalue()
