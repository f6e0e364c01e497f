"""The ASGI application: its routes, and the way from a request's body to the engine's job."""

import asyncio
import time
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path
from typing import Any

from starlette.applications import Starlette
from starlette.requests import Request
from starlette.responses import HTMLResponse, JSONResponse, Response
from starlette.routing import Route
from starlette.types import ASGIApp, Receive, Scope, Send

from tinytorch._support.serving.access import read_body, require_access
from tinytorch._support.serving.forms import Body, ChatBody, CompletionBody, Refusal
from tinytorch._support.serving.replies import Reply
from tinytorch._support.serving.worker import Worker

MAX_REQUESTS = 128  # running or waiting
POLICY = (
    "default-src 'none'; script-src 'unsafe-inline'; style-src 'unsafe-inline'; "
    "connect-src 'self'; img-src data:; form-action 'none'; frame-ancestors 'none'"
)


class Service:
    """`app` serves the worker's model under a name."""

    def __init__(self, worker: Worker, name: str, api_key: str | None = None) -> None:
        self.worker, self.name, self.api_key, self.active = worker, name, api_key, 0
        self._card = {"id": name, "object": "model", "created": int(time.time()), "owned_by": "you"}
        self._page = Path(__file__).with_name("chat.html").read_bytes()
        self._encoder = ThreadPoolExecutor(1)  # so that a long text holds up no stream
        self._longest = max(map(len, worker.engine.layout.tokenizer.vocab))
        routes = [
            Route("/", self._chat_page),
            Route("/v1/models", self._models),
            Route("/v1/models/{name:path}", self._models),
            Route("/v1/chat/completions", self._chat, methods=["POST"]),
            Route("/v1/completions", self._completion, methods=["POST"]),
        ]
        handlers: Any = dict.fromkeys([Refusal, 404, 405, 500], _as_error)
        self.app = Starlette(routes=routes, exception_handlers=handlers)

    async def _chat_page(self, request: Request) -> Response:
        return HTMLResponse(self._page, headers={"content-security-policy": POLICY})

    async def _models(self, request: Request) -> Response:
        require_access(request, self.api_key)
        if "name" not in request.path_params:
            return JSONResponse({"object": "list", "data": [self._card]})
        self._require_model(request.path_params["name"])
        return JSONResponse(self._card)

    async def _chat(self, request: Request) -> ASGIApp:
        return partial(self._answer, ChatBody, request)

    async def _completion(self, request: Request) -> ASGIApp:
        return partial(self._answer, CompletionBody, request)

    async def _answer(
        self, form: type[Body], request: Request, scope: Scope, receive: Receive, send: Send
    ) -> None:
        require_access(request, self.api_key)
        data = await read_body(request)
        if self.active >= MAX_REQUESTS:
            message = f"The server has {MAX_REQUESTS} requests already. Try again shortly."
            raise Refusal(429, message, "rate_limit_exceeded")
        self.active += 1
        try:
            self._require_model((body := form.read(data)).model)
            job = await asyncio.wrap_future(self._encoder.submit(self._prepared, body))
            await Reply(self.worker, body, *job)(scope, receive, send)
        finally:
            self.active -= 1

    def _require_model(self, name: str) -> None:
        if name != self.name:
            message = f"This server has the model {self.name!r}, and not {name!r:.200}."
            raise Refusal(404, message, "model_not_found", "model")

    def _prepared(self, body: Any) -> tuple[list[int], dict[str, Any]]:
        """The prompt's tokens, and the settings for `Engine.submit`."""
        engine, is_chat = self.worker.engine, isinstance(body, ChatBody)
        param = "messages" if is_chat else "prompt"
        vocab_size = min(engine.model.vocab_size, len(engine.layout.tokenizer.vocab))
        try:
            sampling = engine.layout.generation.sampling(body.sampling())
            prompt = self._encoded(body, param)
        except ValueError as error:  # such as a chat template that wants the roles to alternate
            raise Refusal(400, str(error)) from None
        if not prompt or max(prompt) >= vocab_size:
            message = f"The prompt needs at least one token, and each must be below {vocab_size}."
            raise Refusal(400, message, None, param)
        room = engine.context - len(prompt)
        asked = (is_chat and body.max_completion_tokens) or body.max_tokens
        if (asked or 1) > room:
            needs = f"{len(prompt):,} for the prompt and {asked or 1:,} for the reply"
            raise self._too_long(needs, param)
        max_tokens = asked or (room if is_chat else min(room, 16))
        return prompt, sampling | {"max_tokens": max_tokens, "seed": body.seed}

    def _encoded(self, body: Any, param: str) -> list[int]:
        engine, given = self.worker.engine, getattr(body, param)
        if param == "prompt" and isinstance(given, list):
            return given
        messages = [each.plain() for each in given] if param == "messages" else []
        text = "".join([each["content"] for each in messages] or given)
        # Even an empty message takes a token. Counting exactly would keep other requests waiting.
        if max(len(text) / self._longest, len(messages)) > engine.context:
            raise self._too_long("far more", param)
        return list(
            engine.layout.encode(messages) if messages else engine.layout.tokenizer.encode(text)
        )

    def _too_long(self, needs: str, param: str) -> Refusal:
        message = f"The context is {self.worker.engine.context:,} tokens, and this needs {needs}."
        return Refusal(400, message, "context_length_exceeded", param)


async def _as_error(request: Request, error: Any) -> Response:
    if not isinstance(error, Refusal):
        reason = getattr(error, "detail", "The server failed")
        message = f"{reason}: {request.method} {request.scope['path']!a:.200}."
        if (status := getattr(error, "status_code", 500)) == 404:
            message += " This server has /v1/models, /v1/chat/completions and /v1/completions."
        error = Refusal(status, message)
    return JSONResponse(
        error.body, error.status, {"retry-after": "1"} if error.status == 429 else None
    )
