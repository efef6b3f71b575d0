"""Requests that read and change classes and their examples."""

from collections.abc import Callable
from dataclasses import asdict
from typing import Any

from starlette.requests import Request
from starlette.responses import Response

from asd_edge.service.api.base import Routes, Worker
from asd_edge.service.api.bodies import NewClass, NewThreshold, query, read_json
from asd_edge.service.scene import Scene
from asd_runtime.classes.editing import Addition
from asd_runtime.classes.revising import ClassChange, Lesson
from asd_runtime.common.errors import AsdError
from asd_runtime.pictures.drawing import colour_of

_KEPT_LESSONS = 10  # Each holds its classes' examples.


class Teaching:
    def __init__(self, scene: Scene, reading: Worker, changing: Worker) -> None:
        self._scene, self._library, self._reading, self._changing = scene, scene.library, reading, changing
        self._lessons: dict[str, Lesson] = {}  # by the ids that clients gave them

    def routes(self) -> Routes:
        return [
            ("GET", "/api/classes", self.classes),
            ("POST", "/api/classes", self.add_class),
            ("PATCH", "/api/classes", self.set_threshold),
            ("DELETE", "/api/classes", self.remove_class),
            ("GET", "/api/classes/removed", self.removed_classes),
            ("POST", "/api/classes/restore", self.restore_class),
            ("GET", "/api/examples", self.examples),
            ("GET", "/api/examples/picture", self.example_picture),
            ("DELETE", "/api/examples", self.delete_example),
            ("POST", "/api/lessons/cancel", self.cancel_lesson),
            ("POST", "/api/lessons/undo", self.undo_lesson),
        ]

    async def classes(self, request: Request) -> Response:
        return await self._reading.answer(
            lambda: [asdict(each) | {"colour": colour_of(each.name)} for each in self._library.summaries()]
        )

    async def removed_classes(self, request: Request) -> Response:
        return await self._reading.answer(self._library.removed)

    async def add_class(self, request: Request) -> Response:
        lesson, new = self._lesson(request), await read_json(request, NewClass)

        def add() -> list[ClassChange]:
            names = [new.name] if new.examples or new.text else self._library.names_meant([new.name])
            examples = [each.example() for each in new.examples]
            additions = [Addition(name, examples, new.text, new.threshold, new.must_exist) for name in names]
            return self._library.add_all(additions, run_threshold=self._scene.lowest_threshold, lesson=lesson)

        return await self._edit(add)

    async def set_threshold(self, request: Request) -> Response:
        new = await read_json(request, NewThreshold)
        return await self._edit(lambda: self._library.set_threshold(query(request, "name", str), new.threshold))

    async def remove_class(self, request: Request) -> Response:
        return await self._edit(lambda: self._library.remove([query(request, "name", str)]))

    async def restore_class(self, request: Request) -> Response:
        return await self._edit(lambda: self._library.restore(query(request, "name", str)))

    async def examples(self, request: Request) -> Response:
        def work() -> list[dict[str, Any]]:
            marks = self._library.example_marks(query(request, "name", str))
            return [{"id": number, "title": title, **asdict(each)} for number, (each, title) in marks.items()]

        return await self._reading.answer(work)

    async def example_picture(self, request: Request) -> Response:
        name, number = query(request, "name", str), query(request, "id", int)
        example = await self._reading.run(lambda: self._library.example(name, number))
        return Response(example.jpeg, media_type="image/jpeg")

    async def delete_example(self, request: Request) -> Response:
        name, number, lesson = query(request, "name", str), query(request, "id", int), self._lesson(request)
        return await self._edit(lambda: self._library.delete_example(name, number, lesson))

    async def cancel_lesson(self, request: Request) -> Response:
        """Nothing of it stays, whether it has yet to arrive, is being learnt or has just been stored."""
        query(request, "lesson", str)
        lesson = self._lesson(request)
        lesson.cancelled.set()
        return await self._edit(lambda: self._library.undo(lesson))

    async def undo_lesson(self, request: Request) -> Response:
        if not (lesson := self._lessons.get(query(request, "lesson", str))):
            raise AsdError("That lesson is too old to undo", "Delete its example from the class.")
        return await self._edit(lambda: self._library.undo(lesson))

    def _lesson(self, request: Request) -> Lesson:
        if not (key := request.query_params.get("lesson")):
            return Lesson()
        lesson = self._lessons.setdefault(key, Lesson())
        self._lessons = dict(list(self._lessons.items())[-_KEPT_LESSONS:])
        return lesson

    async def _edit(self, change: Callable[[], object]) -> Response:
        """Make a change, and answer once the next frame will use it."""

        def work() -> object:
            answer = change()
            self._library.matrix()  # read here, so that no camera has to
            return answer

        return await self._changing.answer(work)
