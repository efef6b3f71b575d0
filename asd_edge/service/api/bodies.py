"""Request bodies, read within the upload limit and checked."""

from typing import Literal, TypeVar

import msgspec
import numpy as np
from starlette.exceptions import HTTPException
from starlette.requests import Request

from asd_runtime.classes.teaching.examples import Box, Example
from asd_runtime.common import limits
from asd_runtime.common.errors import AsdError
from asd_runtime.pictures.geometry import Crop, areas, tidy
from asd_runtime.pictures.reading import to_bgr

Body = TypeVar("Body")


class NewExample(msgspec.Struct, forbid_unknown_fields=True):
    image: bytes  # base64 in JSON
    boxes: list[Box] = []
    not_this: list[Box] = []
    ignore: list[Box] = []
    whole: bool = False
    crop: tuple[int, int, int, int] | None = None  # Learn from the part that the network sees.

    def example(self) -> Example:
        if not self.crop:
            return Example(self.image, self.boxes, ignore=self.ignore, not_this=self.not_this, whole=self.whole)
        crop = Crop(*self.crop)
        part = crop.of(to_bgr(self.image))
        boxes, ignore, not_this = (
            tidy(np.reshape(group, (-1, 4)) - (crop.x, crop.y) * 2, part.shape[1], part.shape[0])
            for group in (self.boxes, self.ignore, self.not_this)
        )
        if not areas(np.vstack([boxes, not_this])).all():
            raise AsdError("That box is outside the part of the frame that is watched", "Draw it inside the crop.")
        return Example(part, boxes, ignore=ignore[areas(ignore) > 0], not_this=not_this, whole=self.whole)


class NewClass(msgspec.Struct, forbid_unknown_fields=True):
    name: str
    text: str | None = None
    threshold: float | None = None
    examples: list[NewExample] = []
    must_exist: bool = False


class NewThreshold(msgspec.Struct, forbid_unknown_fields=True):
    threshold: float | None


class NewCounter(msgspec.Struct, forbid_unknown_fields=True):
    kind: Literal["line", "zone"]
    points: list[tuple[float, float]]
    name: str | None = None


class CounterChange(msgspec.Struct, forbid_unknown_fields=True):
    points: list[tuple[float, float]] | None = None
    name: str | None = None


async def read_bytes(request: Request) -> bytes:
    too_large = HTTPException(413, f"An upload can be at most {limits.UPLOAD_BYTES >> 20} MiB.")
    if int(request.headers.get("content-length", 0)) > limits.UPLOAD_BYTES:
        raise too_large
    body = bytearray()
    async for chunk in request.stream():
        body += chunk
        if len(body) > limits.UPLOAD_BYTES:
            raise too_large
    return bytes(body)


async def read_json(request: Request, kind: type[Body]) -> Body:
    try:
        return msgspec.json.decode(await read_bytes(request), type=kind)
    except (msgspec.DecodeError, UnicodeDecodeError, RecursionError) as error:
        raise AsdError(f"The request's JSON is not valid: {error}", "See docs/http.md.") from error


def query(request: Request, name: str, kind: type[Body], default: Body | None = None) -> Body:
    try:
        return msgspec.convert(request.query_params.get(name, default), kind, strict=False)
    except msgspec.ValidationError as error:
        raise AsdError(f"The parameter {name} is missing or not valid", "See docs/http.md.") from error
