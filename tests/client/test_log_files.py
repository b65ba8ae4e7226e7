"""Log rotation."""

import tempfile
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from steppe_client.supervisor.logs import RotatingLog, log_numbers

CHUNKS = st.lists(st.lists(st.sampled_from(b"ab\n"), max_size=40).map(bytes), max_size=12)


@given(CHUNKS, st.integers(1, 16), st.booleans())
def test_files_keep_their_size_and_together_hold_every_byte(chunks, max_bytes, reopen):
    with tempfile.TemporaryDirectory() as folder:
        log = RotatingLog(folder, "a.stdout", 1000, max_bytes)
        for chunk in chunks:
            log.write(chunk)
            if reopen:
                log.close()
                log = RotatingLog(folder, "a.stdout", 1000, max_bytes)
        log.close()
        files = [
            Path(folder, f"a.stdout.{n}").read_bytes() for n in log_numbers(folder, "a.stdout")
        ]
    assert b"".join(files) == b"".join(chunks)
    assert max(map(len, files)) <= max_bytes


@given(st.lists(st.integers(0, 7), max_size=30), st.integers(1, 20))
def test_a_short_line_is_never_split_however_the_output_is_cut(lengths, cut):
    text = b"".join(b"x" * length + b"\n" for length in lengths)
    with tempfile.TemporaryDirectory() as folder:
        log = RotatingLog(folder, "a.stdout", 1000, 16)
        for start in range(0, len(text), cut):
            log.write(text[start : start + cut])
        log.close()
        assert all(file.read_bytes()[-1:] in b"\n" for file in Path(folder).iterdir())


def test_a_link_in_a_logs_place_is_not_followed(tmp_path):
    (tmp_path / "a.stdout.0").symlink_to(tmp_path / "victim")
    with pytest.raises(OSError):
        RotatingLog(str(tmp_path), "a.stdout", 1, 100)
    assert not (tmp_path / "victim").exists()
