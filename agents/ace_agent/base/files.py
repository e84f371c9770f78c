"""Private folders, writes that are never half done, and locks between processes."""

import hashlib
import os
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

_WAIT_SECONDS = 5


def digest(text: str, length: int = 32) -> str:
    return hashlib.sha256(text.encode(errors="surrogatepass")).hexdigest()[:length]


def make_private(folder: Path) -> Path:
    """The folder, created so that only its owner can read what is in it."""
    if not folder.is_dir():
        make_private(folder.parent)
        folder.mkdir(mode=0o700, exist_ok=True)
    return folder


def write_atomically(path: Path, text: str, *, durably: bool = False) -> None:
    partial = make_private(path.parent) / f"{path.name}.{os.urandom(4).hex()}.partial"
    with partial.open("w", encoding="utf-8") as file:
        file.write(text)
        if durably:
            file.flush()
            os.fsync(file.fileno())
    partial.replace(path)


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
    """The file stays: were it removed, two processes could each lock their own."""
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
