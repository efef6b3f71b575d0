"""The state of a run as bytes, so that another can go on from there. Reading it runs no code."""

from typing import Any, TypeAlias

import msgspec
import numpy as np

State: TypeAlias = dict[str, Any]  # of numbers, text, arrays, and lists and dictionaries of those

_ARRAY = 1


def state_of(owner: object, *fields: str) -> State:
    return {name: getattr(owner, name) for name in fields}


def packed(state: State) -> bytes:
    return msgspec.msgpack.encode(state, enc_hook=_encode)


def unpacked(content: bytes) -> State:
    return msgspec.msgpack.decode(content, ext_hook=_decode)


def _encode(value: Any) -> Any:
    if isinstance(value, np.generic):
        return value.item()
    numbers = value.tolist() if value.dtype == object else value.tobytes()
    return msgspec.msgpack.Ext(_ARRAY, msgspec.msgpack.encode((value.dtype.str, value.shape, numbers)))


def _decode(code: int, content: memoryview) -> Any:
    dtype, shape, numbers = msgspec.msgpack.decode(content)
    return (np.array(numbers, object) if isinstance(numbers, list) else np.frombuffer(numbers, dtype).copy()).reshape(
        shape
    )
