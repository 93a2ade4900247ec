"""Functions, constants and errors as bytes."""

from __future__ import annotations

import hashlib
import io
import pickle
import traceback
import types
from typing import Any, NamedTuple, NoReturn

import cloudpickle
from distributed import Client


class StaysHere:
    """Like a client, it is left out of whatever holds it, such as the object of a bound method."""


def _left_behind(*args: Any, **kwargs: Any) -> NoReturn:
    raise TypeError("a function from sum_over cannot be called on a worker")


def _stand_in() -> Any:
    return _left_behind


def _in_file(code: types.CodeType, file: str) -> types.CodeType:
    return code.replace(co_filename=file)


class _Pickler(cloudpickle.Pickler):  # type: ignore[misc]
    def reducer_override(self, thing: Any) -> Any:
        if isinstance(thing, types.CodeType) and thing.co_filename:
            # cloudpickle may drop the file's name, which errors must give.
            return _in_file, (_in_file(thing, ""), thing.co_filename)
        if isinstance(thing, StaysHere | Client):
            return _stand_in, ()
        return super().reducer_override(thing)


def dumps(thing: Any, role: str) -> bytes:
    try:
        _Pickler(stream := io.BytesIO()).dump(thing)
    except (TypeError, pickle.PicklingError) as error:
        raise TypeError(f"{role} cannot be sent to the workers: {error}") from error
    return stream.getvalue()


def digest(pickled: bytes) -> bytes:
    return hashlib.sha256(pickled).digest()


def fingerprint(thing: Any, role: str) -> bytes:
    """It changes with anything that the workers would see of an object."""
    return digest(dumps(thing, role))


class Failure(NamedTuple):
    """An error of the user's function. It is a task's result, so none is taken for one of Dask."""

    candidates: list[bytes]  # The most faithful first.
    note: str

    @staticmethod
    def of(error: Exception, shard: int) -> Failure:
        kind, candidates = type(error), []
        # Pickle calls the class on `args`, which an `__init__` of its own need not accept.
        for state in (error, (kind, error.args, vars(error)), (kind, (str(error),), {})):
            try:
                pickled = cloudpickle.dumps(state)
                if str(_restored(pickled)) == str(error):
                    candidates.append(pickled)
            except Exception:
                continue
        lines = "".join(traceback.format_exception(error, limit=-3)).rstrip()
        note = f"Raised on a worker, for shard {shard}"
        return Failure(
            candidates, note if candidates and _names_a_line(error) else f"{note}:\n{lines}"
        )

    def error(self) -> Exception:
        for pickled in self.candidates:
            try:
                error = _restored(pickled)
            except Exception:  # Its class may exist only on the workers.
                continue
            error.add_note(self.note)
            return error
        return RuntimeError(self.note)


def _names_a_line(error: Exception) -> bool:
    return bool(getattr(error, "__notes__", None) or getattr(error, "location", None))


def _restored(pickled: bytes) -> Exception:
    state = pickle.loads(pickled)
    if isinstance(state, Exception):
        return state
    kind, args, members = state
    error: Exception = kind.__new__(kind)
    error.args = args
    vars(error).update(members)
    return error
