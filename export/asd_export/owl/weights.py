"""The parameters of a transformer, as plain arrays."""

from dataclasses import dataclass

from asd_runtime.common.arrays import Floats


@dataclass(frozen=True, eq=False)
class InputRange:
    """What a layer's input looked like on the calibration photos, per channel."""

    low: Floats
    high: Floats
    mean: Floats


@dataclass(frozen=True, eq=False)
class Linear:
    name: str
    weight: Floats  # [in, out]
    bias: Floats
    input_range: InputRange | None = None  # Only a layer that has this is quantised.


@dataclass(frozen=True, eq=False)
class Norm:
    gain: Floats
    bias: Floats
    epsilon: float


@dataclass(frozen=True, eq=False)
class Block:
    """`x += out(attention(qkv(norm1(x))))`, then `x += down(activation(up(norm2(x))) * hidden_gain)`."""

    norm1: Norm
    qkv: Linear  # The queries are already scaled by 1 / sqrt(head size).
    out: Linear
    norm2: Norm
    up: Linear
    down: Linear
    hidden_gain: Floats | None = None
