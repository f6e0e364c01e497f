"""The one thread that touches the engine. Others send it commands, and it reports on their jobs."""

import logging
import threading
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from functools import partial
from queue import SimpleQueue
from typing import Any

from tinytorch._support.serving.forms import Refusal
from tinytorch._support.serving.requests import Request
from tinytorch._support.serving.text import ReplyText

log = logging.getLogger("tinytorch.serve")
Piece = tuple[str, str | None]  # more text; and, with the last, the finish reason


@dataclass(eq=False)
class Job:
    prompt: list[int]
    settings: dict[str, Any]  # for `Engine.submit`
    text: ReplyText
    report: Callable[[Piece | Refusal], object]  # called in the worker's thread
    is_streamed: bool  # if not, it is reported once, since waking another thread slows this one
    written: int = 0  # tokens
    unsent: str = ""


class Worker(threading.Thread):
    """`backend` makes the context in which it runs, such as `accelerate`."""

    def __init__(
        self, engine: Any, backend: Callable[[], AbstractContextManager[Any]] = nullcontext
    ) -> None:
        super().__init__(name="engine", daemon=True)
        self.engine, self._backend, self._is_closing = engine, backend, False
        self._commands: SimpleQueue[Callable[[], object] | None] = SimpleQueue()
        self._jobs: dict[Request, Job] = {}

    def submit(self, job: Job) -> None:
        self._commands.put(partial(self._submit, job))

    def cancel(self, job: Job) -> None:
        self._commands.put(partial(self._end, job))

    def close(self) -> None:
        """Refuse all jobs, present and future."""
        self._is_closing = True
        self._commands.put(lambda: None)

    def stop(self) -> None:
        self._commands.put(None)
        self.join()

    def run(self) -> None:
        with self._backend():
            while True:
                if self._is_closing:
                    self._fail(Refusal(503, "The server is shutting down."), *self._jobs.values())
                if self._jobs and self._commands.empty():
                    self._step()
                elif command := self._commands.get():
                    command()
                else:
                    return

    def _submit(self, job: Job) -> None:
        try:
            self._jobs[self.engine.submit(job.prompt, **job.settings)] = job
        except Exception as error:
            self._fail(_logged(error), job)

    def _step(self) -> None:
        try:
            for request in self.engine.step():
                self._pass_on(request, self._jobs[request])
        except Exception as error:  # no request can cause it, so all in that step share the blame
            running = [self._jobs[x] for x in self.engine.scheduler.running if x in self._jobs]
            ended = [job for x, job in self._jobs.items() if x.finish_reason]
            self._fail(_logged(error), *(running + ended or self._jobs.values()))

    def _pass_on(self, request: Request, job: Job) -> None:
        reason, token, layout = request.finish_reason, request.tokens[-1], self.engine.layout
        if reason == "error":
            return self._fail(Refusal(500, "The model's logits are not finite for this text."), job)
        data = b"" if token in layout.end_ids else layout.tokenizer.vocab[token]
        job.unsent += job.text.add(data, bool(reason))
        job.written += 1
        if reason := "stop" if job.text.is_stopped else reason:
            self._end(job)
        if reason or (job.unsent and job.is_streamed):
            job.report((job.unsent, reason))
            job.unsent = ""

    def _fail(self, refusal: Refusal, *jobs: Job) -> None:
        for job in jobs:
            self._end(job)
            job.report(refusal)

    def _end(self, job: Job) -> None:
        for request in [request for request, each in self._jobs.items() if each is job]:
            del self._jobs[request]
            self.engine.cancel(request)


def _logged(error: Exception) -> Refusal:
    log.error("The engine failed.", exc_info=error)
    return Refusal(500, "The engine failed. The server's terminal shows why.")
