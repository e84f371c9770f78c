"""The one atomic write, and what each of its options guarantees."""

import os
import stat

import pytest

from ace_agent.base.files import write_atomically


def mode_of(path):
    return stat.S_IMODE(path.stat().st_mode)


@pytest.fixture(autouse=True)
def usual_umask():
    before = os.umask(0o022)
    yield
    os.umask(before)


@pytest.mark.parametrize(("is_private", "mode"), [(True, 0o700), (False, 0o755)])
def test_missing_folders_are_created(tmp_path, is_private, mode):
    path = tmp_path / "a" / "b" / "file"
    write_atomically(path, "é\n", private_folder=is_private)
    assert path.read_bytes() == "é\n".encode()
    assert mode_of(path.parent) == mode_of(path.parent.parent) == mode


def test_a_file_keeps_its_mode_only_if_asked(tmp_path):
    path = tmp_path / "file"
    write_atomically(path, b"1", mode=0o600, keep_mode=True)
    assert mode_of(path) == 0o600
    path.chmod(0o775)
    write_atomically(path, b"2", mode=0o600, keep_mode=True)
    assert mode_of(path) == 0o775
    write_atomically(path, b"3")
    assert mode_of(path) == 0o644


@pytest.mark.parametrize("link", [os.link, os.symlink])
def test_a_link_is_not_written_through(tmp_path, link):
    (other := tmp_path / "other").write_text("old")
    link(other, path := tmp_path / ("x" * 255))
    write_atomically(path, "new")
    assert (other.read_text(), path.read_text()) == ("old", "new")


def test_a_failed_write_leaves_only_the_old_file(tmp_path, monkeypatch):
    def fail(_):
        raise OSError("The disk is full.")

    path = tmp_path / "folder" / "file"
    write_atomically(path, "old")
    monkeypatch.setattr(os, "fsync", fail)
    with pytest.raises(OSError, match="full"):
        write_atomically(path, "new", durably=True)
    assert list(path.parent.iterdir()) == [path]
    assert path.read_text() == "old"
