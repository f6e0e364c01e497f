"""Starting the server: its socket, its model, and uvicorn."""

import asyncio
import os
import socket
from contextlib import nullcontext
from typing import Any

import uvicorn

from tinytorch._support import llama as checkpoints
from tinytorch._support.base import heap
from tinytorch._support.lessons import LessonNotBuilt, from_lesson
from tinytorch._support.pretrained.chat_format import FILES, ChatFormat
from tinytorch._support.serving.app import Service
from tinytorch.models import llama


def listen(host: str, port: int) -> socket.socket:
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        listener = socket.create_server((host, port), family=family)
    except OSError as error:
        why = os.strerror(error.errno) if error.errno and error.errno > 0 else error
        raise OSError(
            f"cannot listen on {host}, port {port}: {why}. Change --port or --host"
        ) from None
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)  # or tokens leave in bunches
    return listener


def load_engine(name: str, adapter: str | None, bits: int) -> Any:
    engine = from_lesson("tinytorch.generation.serving", "Engine", "the server's engine")
    folder = checkpoints.model_folder(checkpoints.TINY_LLAMA if name == "tiny" else name, *FILES)
    layout, model = ChatFormat(folder), llama.Llama.from_pretrained(folder)
    if adapter is not None:
        from_lesson("tinytorch.tuning.finetune", "load_adapter", "--adapter")(model, adapter)
        from_lesson("tinytorch.tuning.finetune", "merge_lora", "--adapter")(model)
    model = model if bits == 32 else getattr(llama, f"to_int{bits}")(model)
    heap.trim()  # of the float32 weights
    return engine(model, layout)


def warmed_backend(engine: Any) -> Any:
    """`accelerate`, with all compiled and recorded, so that no client waits for that."""
    try:
        accelerate = from_lesson("tinytorch.optimization.acceleration", "accelerate", "accelerate")
        with accelerate():
            engine.run.warm_up(engine.scheduler.max_running)
    except (LessonNotBuilt, NotImplementedError):  # the second, if that lesson is only begun
        print("It runs on NumPy, where --bits 32 is the fastest. Lesson 21 makes it much faster.")
        return nullcontext
    return accelerate


class Server(uvicorn.Server):
    """Run it with `run([listener])`."""

    def __init__(self, service: Service) -> None:
        options: Any = {"lifespan": "off", "ws": "none", "timeout_graceful_shutdown": 3}
        super().__init__(uvicorn.Config(service.app, log_level="warning", **options))
        self.service = service

    async def serve(self, sockets: list[socket.socket] | None = None) -> None:
        self.service.worker.start()
        await super().serve(sockets)

    async def shutdown(self, sockets: list[socket.socket] | None = None) -> None:
        self.service.worker.close()  # or it would wait for every reply to end
        asyncio.get_running_loop().call_later(1, self._hang_up)
        await super().shutdown(sockets)
        self.service.worker.stop()

    def _hang_up(self) -> None:
        """On clients that have stopped sending or reading, which would each end in a traceback."""
        for connection in list(self.server_state.connections):
            connection.transport.abort()
