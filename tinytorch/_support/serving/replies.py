"""One reply in OpenAI's forms: whole, or as a stream of server-sent events."""

import asyncio
import json
import time
import uuid
from collections.abc import AsyncIterator, Callable
from functools import partial
from typing import Any

from starlette.responses import JSONResponse
from starlette.types import Receive, Scope, Send

from tinytorch._support.serving.forms import Body, ChatBody, Refusal
from tinytorch._support.serving.text import ReplyText
from tinytorch._support.serving.worker import Job, Piece, Worker

STREAM_HEADERS = [(b"content-type", b"text/event-stream"), (b"cache-control", b"no-store")]


class Reply:
    """An ASGI response. However it ends, its job is cancelled, which frees its pages."""

    def __init__(
        self, worker: Worker, body: Body, prompt: list[int], settings: dict[str, Any]
    ) -> None:
        self._worker, self._body, self._is_chat = worker, body, isinstance(body, ChatBody)
        self._news: asyncio.Queue[Piece | Refusal] = asyncio.Queue()
        call_soon: Callable[..., object] = asyncio.get_running_loop().call_soon_threadsafe
        report = partial(call_soon, self._news.put_nowait)
        self._job = Job(prompt, settings, ReplyText(body.stops()), report, bool(body.stream))
        kind = "chat.completion.chunk" if body.stream else "chat.completion"
        self._head = {
            "id": f"{'chatcmpl' if self._is_chat else 'cmpl'}-{uuid.uuid4().hex}",
            "object": kind if self._is_chat else "text_completion",
            "created": int(time.time()),
            "model": body.model,
        }

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        # The body has been read, so the only message that can still come is the disconnect.
        gone = asyncio.ensure_future(receive())
        gone.add_done_callback(lambda _: self._news.put_nowait(Refusal(400, "The client left.")))
        self._worker.submit(self._job)
        try:
            if not self._body.stream:
                return await JSONResponse(await self._whole())(scope, receive, send)
            await send({"type": "http.response.start", "status": 200, "headers": STREAM_HEADERS})
            async for event in self._events():
                data = f"data: {json.dumps(event)}\n\n".encode()
                await send({"type": "http.response.body", "body": data, "more_body": True})
                await asyncio.sleep(0)  # or a backlog would all be written to a closed socket
            await send({"type": "http.response.body", "body": b"data: [DONE]\n\n"})
        finally:
            gone.cancel()
            self._worker.cancel(self._job)

    async def _pieces(self) -> AsyncIterator[Piece]:
        while not isinstance(news := await self._news.get(), Refusal):
            yield news
            if news[1]:
                return
        raise Refusal(*news.args)  # its own, since several jobs may have been sent the same

    async def _whole(self) -> dict[str, Any]:
        ((text, reason),) = [piece async for piece in self._pieces()]
        return self._form(text, reason, role="assistant") | {"usage": self._usage()}

    async def _events(self) -> AsyncIterator[dict[str, Any]]:
        if self._is_chat:
            yield self._form("", None, role="assistant")
        try:
            async for text, reason in self._pieces():
                yield self._form(text, reason)
        except Refusal as refusal:  # the status has been sent already
            yield refusal.body
            return
        if self._body.stream_options and self._body.stream_options.include_usage:
            yield self._head | {"choices": [], "usage": self._usage()}

    def _form(self, text: str, reason: str | None, **role: str) -> dict[str, Any]:
        choice: dict[str, Any] = {"index": 0, "logprobs": None, "finish_reason": reason}
        if self._is_chat:
            choice["delta" if self._body.stream else "message"] = role | {"content": text}
        else:
            choice["text"] = text
        return self._head | {"choices": [choice]}

    def _usage(self) -> dict[str, int]:
        read, written = len(self._job.prompt), self._job.written
        return {"prompt_tokens": read, "completion_tokens": written, "total_tokens": read + written}
