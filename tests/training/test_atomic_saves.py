"""A save that fails leaves the old file whole, and nothing else."""

import errno
import os
import signal
import stat
import subprocess
import sys

import pytest

import wengert as wg

pytestmark = pytest.mark.skipif(os.name != "posix", reason="it needs modes, links and limits")

# The limit stops the write half way: with an error, as a full disk does, and then with a signal
# that ends the process on the spot, as a kill does.
CHILD = """
import os, resource, signal, sys
import numpy as np
from wengert import save

def attempt():
    try:
        save({"w": np.ones(100_000)}, sys.argv[1])
    except OSError as error:
        print(error.errno, error.filename, os.listdir(os.path.dirname(sys.argv[1])), flush=True)

resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
resource.setrlimit(resource.RLIMIT_FSIZE, (400_000, 400_000))
attempt()
with_unnamed_files = dict(vars(os))
vars(os).pop("O_TMPFILE", None)
attempt()
vars(os).update(with_unnamed_files)
signal.signal(signal.SIGXFSZ, lambda *_: os.kill(os.getpid(), signal.SIGKILL))
attempt()
"""


def has_unnamed_files(folder):
    try:
        os.close(os.open(folder, os.O_TMPFILE | os.O_WRONLY))
    except (AttributeError, OSError):
        return False
    return True


@pytest.fixture(params=["unnamed", "named"])
def path(request, tmp_path, monkeypatch):
    """A saved file, on a system with or without files that have no name."""
    if request.param == "named":
        monkeypatch.delattr(os, "O_TMPFILE", raising=False)
    wg.save("old", tmp_path / "state")
    return tmp_path / "state"


def test_a_full_disk_and_a_kill(tmp_path):
    wg.save("old", path := tmp_path / "state")
    child = subprocess.run([sys.executable, "-c", CHILD, path], capture_output=True, text=True)
    assert child.stdout.splitlines() == [f"{errno.EFBIG} {path} ['state']"] * 2, child.stderr
    assert child.returncode == -signal.SIGKILL
    assert wg.load(path) == "old"
    if has_unnamed_files(tmp_path):
        assert os.listdir(tmp_path) == ["state"]


@pytest.mark.parametrize("call", ["fsync", "replace"])
def test_an_interrupt(call, path, monkeypatch):
    def interrupted(*_):
        raise KeyboardInterrupt

    monkeypatch.setattr(os, call, interrupted)
    with pytest.raises(KeyboardInterrupt):
        wg.save("new", path)
    assert (wg.load(path), os.listdir(path.parent)) == ("old", ["state"])


def test_permissions_and_links(path):
    (ordinary := path.with_name("ordinary")).touch()
    assert path.stat().st_mode == ordinary.stat().st_mode
    path.chmod(0o640)
    (link := path.with_name("latest")).symlink_to(path.name)
    wg.save("new", link)
    assert link.is_symlink()
    assert (wg.load(path), stat.S_IMODE(path.stat().st_mode)) == ("new", 0o640)


def test_a_path_that_is_no_file(tmp_path):
    os.mkfifo(tmp_path / "pipe")
    for target in (tmp_path, tmp_path / "pipe", tmp_path / "absent" / "state"):
        with pytest.raises(OSError) as caught:
            wg.save(1, target)
        assert caught.value.filename == str(target)
    assert [x.is_fifo() for x in tmp_path.iterdir()] == [True]
