"""Machine code on disk, by all that went into it. Any failure here only costs a compilation.

What is loaded from the folder is run, so the folder is used only if no one else can write to it.
An entry is the digest of its key and code, and then the code. It appears whole or not at all.
"""

import contextlib
import hashlib
import os
import stat
import tempfile
from pathlib import Path

import platformdirs

MOST_BYTES = 1 << 27
_SHELVES = "0123456789abcdef"  # Each has its share of the room, so that a write scans only one.
_DIGEST = 32


def key_of(*ingredients: str) -> str:
    return hashlib.sha256("\0".join(ingredients).encode()).hexdigest()


def _shelf(key: str) -> Path | None:
    chosen = os.environ.get("WENGERT_CACHE")
    if chosen in ("", "0"):
        return None
    root = Path(chosen or platformdirs.user_cache_dir("wengert", appauthor=False))
    root.mkdir(0o700, parents=True, exist_ok=True)
    shelf = root / f"code-{key[0]}"
    shelf.mkdir(0o700, exist_ok=True)
    return shelf if _is_private(root.stat()) and _is_private(shelf.lstat()) else None


def _is_private(status: os.stat_result) -> bool:
    if not hasattr(os, "geteuid"):  # Windows keeps a profile's folders to their user.
        return True
    is_shared = status.st_mode & (stat.S_IWGRP | stat.S_IWOTH)
    return status.st_uid == os.geteuid() and not is_shared


def _digest(key: str, code: bytes) -> bytes:
    return hashlib.sha256(key.encode() + code).digest()


def load(key: str) -> bytes | None:
    with contextlib.suppress(OSError):
        if shelf := _shelf(key):
            with open(shelf / key, "rb") as file:
                is_own = _is_private(os.fstat(file.fileno()))
                digest, code = file.read(_DIGEST), file.read()
            if is_own and digest == _digest(key, code):
                with contextlib.suppress(OSError):
                    os.utime(shelf / key)  # The least recently used are removed first.
                return code
    return None


def store(key: str, code: bytes) -> None:
    room = MOST_BYTES // len(_SHELVES) - _DIGEST - len(code)
    with contextlib.suppress(OSError):
        if room >= 0 and (shelf := _shelf(key)):
            _shrink(shelf, room)
            handle, temporary = tempfile.mkstemp(dir=shelf)
            try:
                with open(handle, "wb") as file:
                    file.write(_digest(key, code) + code)
                os.replace(temporary, shelf / key)
            finally:
                Path(temporary).unlink(missing_ok=True)


def _shrink(shelf: Path, room: int) -> None:
    entries = []
    for path in shelf.iterdir():
        with contextlib.suppress(FileNotFoundError):  # Another process may be at work.
            status = path.lstat()
            entries.append((status.st_mtime_ns, status.st_size, path))
    for _, size, path in sorted(entries, reverse=True):
        room -= size
        if room < 0:
            path.unlink(missing_ok=True)
