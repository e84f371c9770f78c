"""Private folders, writes that are never half done, and locks between processes."""

import errno
import hashlib
import os
import stat
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

_WAIT_SECONDS = 5
_BLOCK_BYTES = 1 << 20


def digest(text: str, length: int = 32) -> str:
    return hashlib.sha256(text.encode(errors="surrogatepass")).hexdigest()[:length]


def read_up_to(file: BinaryIO, limit: int) -> bytes:
    """`file.read(limit)` would reserve the whole limit, however little there is to read."""
    blocks = []
    while block := file.read(min(limit, _BLOCK_BYTES)):
        blocks.append(block)
        limit -= len(block)
    return b"".join(blocks)


def read_small(path: Path, limit: int) -> bytes | None:
    """Returns the start of a file, or None unless it is a regular one that can be read."""
    with suppress(OSError, ValueError):
        if path.is_file():  # a pipe would never end
            with path.open("rb") as file:
                return read_up_to(file, limit)
    return None


def can_write(folder: Path) -> bool:
    """False in a read-only sandbox, where `os.access` may say yes. True on a full disk."""
    nearest = next(each for each in (folder, *folder.parents) if os.path.lexists(each))
    probe = nearest / f".{os.urandom(4).hex()}.partial"
    try:
        probe.touch(exist_ok=False)
        probe.unlink()
    except OSError as error:
        return error.errno not in (errno.EROFS, errno.EACCES, errno.EPERM)
    return True


def make_private(folder: Path) -> Path:
    """Creates the folder if it is missing, so that only its owner can read it, and returns it."""
    if not folder.is_dir():
        make_private(folder.parent)
        folder.mkdir(mode=0o700, exist_ok=True)
    return folder


def write_atomically(
    path: Path,
    content: str | bytes,
    *,
    durably: bool = False,
    private_folder: bool = True,
    mode: int = 0o666,
    keep_mode: bool = False,
) -> None:
    """Replaces the file with the whole content, or leaves it as it was. Text is written as UTF-8.

    A link at `path` is replaced, and never written through. Missing folders are created, for their
    owner alone if `private_folder`. The file gets `mode` less the umask, unless `keep_mode` gives
    it the mode of the file that it replaces. `durably` waits until the content is on the disk.
    """
    if private_folder:
        make_private(path.parent)
    else:
        path.parent.mkdir(parents=True, exist_ok=True)
    # The name is cut so that it fits even beside a file with the longest name allowed.
    partial = path.parent / f".{path.name[:32]}.{os.urandom(4).hex()}.partial"
    try:
        with open(partial, "xb", opener=lambda name, flags: os.open(name, flags, mode)) as file:
            file.write(content.encode() if isinstance(content, str) else content)
            if durably:
                file.flush()
                os.fsync(file.fileno())
        if keep_mode and path.exists():
            partial.chmod(stat.S_IMODE(path.stat().st_mode))
        partial.replace(path)
    finally:
        with suppress(OSError):
            partial.unlink()


if sys.platform == "win32":
    import msvcrt

    _FLAGS, _TAKEN = 0, PermissionError

    def _take(file: int) -> None:
        msvcrt.locking(file, msvcrt.LK_NBLCK, 1)

    def _free(file: int) -> None:
        msvcrt.locking(file, msvcrt.LK_UNLCK, 1)

else:
    import fcntl

    _FLAGS, _TAKEN = os.O_NOFOLLOW, BlockingIOError

    def _take(file: int) -> None:
        fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)

    def _free(file: int) -> None:
        fcntl.flock(file, fcntl.LOCK_UN)


@contextmanager
def locked(path: Path) -> Iterator[None]:
    """Holds a lock on the file. It is never removed, or two processes could each lock their own."""
    file = os.open(path, os.O_RDWR | os.O_CREAT | _FLAGS, 0o600)
    try:
        _wait_for(file)
        try:
            yield
        finally:
            _free(file)
    finally:
        os.close(file)


def _wait_for(file: int) -> None:
    deadline = time.monotonic() + _WAIT_SECONDS
    while True:
        try:
            return _take(file)
        except _TAKEN:
            if time.monotonic() > deadline:
                raise TimeoutError("another process keeps it locked") from None
            time.sleep(0.005)
