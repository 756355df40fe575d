"""Answering together all the requests that arrived while the encoder was busy."""

import asyncio
from collections import deque
from collections.abc import Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field

from fastapi import HTTPException, Response

from skcl._core import Record
from skcl._images import Picture
from skcl.classifier import Embedded, can_answer, features_of
from skcl.server._responses import EXPLAINED_ERRORS, JSON, OUT_OF_MEMORY, busy, refusal_for
from skcl.server._served import ServedModel, Version


@dataclass(frozen=True)
class _Part:
    """The images of one request, or some of them."""

    names: list[str | None]
    pictures: list[Picture]
    options: Record  # of `answer`

    def __getitem__(self, span: slice) -> "_Part":
        return _Part(self.names[span], self.pictures[span], self.options)


@dataclass(frozen=True)
class _Job:
    images: _Part
    response: Future[Response] = field(default_factory=Future)


def _answer_together(version: Version, parts: list[_Part]) -> list[list[Record]]:
    model = version.for_uploads
    if not can_answer(model):
        raise HTTPException(503, "The model has learned nothing yet.")
    features = features_of(model, [picture for part in parts for picture in part.pictures])
    answers_by_part = []
    for part in parts:
        own, features = features[: len(part.names)], features[len(part.names) :]
        answers = model.answer(Embedded(part.names, own), **part.options)
        answers_by_part.append([answer | {"version": version.name} for answer in answers])
    return answers_by_part


def _answer_within_memory(version: Version, part: _Part) -> list[Record]:
    try:
        return _answer_together(version, [part])[0]
    except OUT_OF_MEMORY:
        if len(part.pictures) == 1:
            raise
    # Only now has the error let go of the memory that the attempt took.
    middle = len(part.pictures) // 2
    first_half = _answer_within_memory(version, part[:middle])
    return first_half + _answer_within_memory(version, part[middle:])


def _finish_alone(version: Version, job: _Job) -> None:
    """A refusal goes back as a response, since its error would keep tensors and the model alive."""
    try:
        job.response.set_result(JSON(_answer_within_memory(version, job.images)))
    except EXPLAINED_ERRORS as error:
        job.response.set_result(refusal_for(error))
    except Exception as error:
        job.response.set_exception(error)


def _finish(version: Version, jobs: list[_Job]) -> None:
    """One request's bad image must not fail the others, nor must all be too many for the memory."""
    if len(jobs) == 1:
        _finish_alone(version, jobs[0])
        return
    with suppress(Exception):
        answers_by_job = _answer_together(version, [job.images for job in jobs])
        for job, answers in zip(jobs, answers_by_job, strict=True):
            job.response.set_result(JSON(answers))
        return
    middle = len(jobs) // 2
    _finish(version, jobs[:middle])
    _finish(version, jobs[middle:])


class Batcher:
    """Has one thread for the work. Its methods are for the event loop."""

    def __init__(self, served: ServedModel, most_images: int) -> None:
        self._served, self.most_images, self._n_images = served, most_images, 0
        self._waiting: deque[_Job] = deque()
        self._worker = ThreadPoolExecutor(1)

    @contextmanager
    def _room_for(self, n_images: int) -> Iterator[None]:
        """Count images as waiting, or refuse them if too many are."""
        if self._n_images + n_images > self.most_images:
            raise busy(f"it lets at most {self.most_images} images wait")
        self._n_images += n_images
        try:
            yield
        finally:
            self._n_images -= n_images

    async def answer(
        self, names: list[str | None], pictures: list[Picture], options: Record
    ) -> Response:
        with self._room_for(len(pictures)):
            job = _Job(_Part(names, pictures, options))
            self._waiting.append(job)
            self._worker.submit(self._work)
            return await asyncio.wrap_future(job.response)

    def _work(self) -> None:
        jobs = [self._waiting.popleft() for _ in range(len(self._waiting))]
        if jobs := [job for job in jobs if job.response.set_running_or_notify_cancel()]:
            _finish(self._served.current, jobs)
