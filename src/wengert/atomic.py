"""Writing a file so that it is at every moment either all old or all new."""

from __future__ import annotations

import contextlib
import errno
import os
import stat
import uuid

_DESCRIPTORS = "/proc/self/fd"


def write_atomically(path: str, contents: bytes) -> None:
    """A link is followed, and a file that exists keeps its permissions."""
    target = os.path.realpath(path)
    folder = os.path.dirname(target)
    temporary = os.path.join(folder, f".wengert-{uuid.uuid4().hex}.tmp")
    try:
        _write(temporary, contents, _replaceable(target))
        os.replace(temporary, target)
    except BaseException as error:
        with contextlib.suppress(OSError):
            os.unlink(temporary)
        if isinstance(error, OSError):
            raise OSError(error.errno, error.strerror, path) from None
        raise
    with contextlib.suppress(OSError):  # Not every system can flush a folder.
        descriptor = os.open(folder, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)


def _replaceable(target: str) -> os.stat_result | None:
    """The status of the old file. A rename alone would replace a device, or a protected file."""
    try:
        status = os.stat(target)
    except FileNotFoundError:
        return None
    if stat.S_ISDIR(status.st_mode):
        raise OSError(errno.EISDIR, os.strerror(errno.EISDIR))
    if not stat.S_ISREG(status.st_mode):
        raise OSError(errno.EINVAL, "Not a regular file")
    if not os.access(target, os.W_OK):
        raise OSError(errno.EACCES, os.strerror(errno.EACCES))
    return status


def _write(path: str, contents: bytes, like: os.stat_result | None) -> None:
    mode = 0o666 if like is None else 0o600
    unnamed = _unnamed_file(os.path.dirname(path), mode)
    flags = os.O_WRONLY | os.O_CREAT | os.O_EXCL | getattr(os, "O_BINARY", 0)
    with open(os.open(path, flags, mode) if unnamed is None else unnamed, "wb") as file:
        file.write(contents)
        file.flush()
        if like is not None and os.name == "posix":
            with contextlib.suppress(OSError):  # Some file systems have no owners or modes.
                os.fchown(file.fileno(), like.st_uid if os.geteuid() == 0 else -1, like.st_gid)
            with contextlib.suppress(OSError):
                os.fchmod(file.fileno(), stat.S_IMODE(like.st_mode))
        os.fsync(file.fileno())
        if unnamed is not None:  # The unused `src_dir_fd` selects `linkat`, which follows links.
            os.link(f"{_DESCRIPTORS}/{unnamed}", path, src_dir_fd=unnamed, follow_symlinks=True)


def _unnamed_file(folder: str, mode: int) -> int | None:
    """Where the system has them, a file that leaves no trace if the process is killed."""
    if hasattr(os, "O_TMPFILE") and os.path.isdir(_DESCRIPTORS):
        with contextlib.suppress(OSError):
            return os.open(folder, os.O_TMPFILE | os.O_WRONLY, mode)
    return None
