import os

import pytest

from steppe_client import confined


@pytest.fixture
def root(tmp_path):
    """Its links stand for ones that a task made after the path was checked."""
    (tmp_path / "outside").mkdir()
    (tmp_path / "outside/file").write_text("kept")
    (root := tmp_path / "root").mkdir()
    (root / "directory").symlink_to(tmp_path / "outside")
    (root / "file").symlink_to(tmp_path / "outside/file")
    os.mkfifo(root / "pipe")
    return root


@pytest.mark.parametrize("path", ["directory/file", "file", "pipe", "."])
def test_only_regular_files_are_read(root, path):
    with pytest.raises(OSError):
        confined.read(root, root / path, 100)


def test_writing_follows_no_link(root):
    with pytest.raises(NotADirectoryError):
        confined.replace(root, root / "directory/file", b"new", 0o644)
    confined.replace(root, root / "file", b"new", 0o644)
    assert confined.read(root, root / "file", 3) == b"new"
    assert (root.parent / "outside/file").read_text() == "kept"
    with pytest.raises(OSError, match="Larger than 2 bytes"):
        confined.read(root, root / "file", 2)
