"""Serve a chat model to OpenAI's clients, and to a chat page, on your own engine."""

import argparse
import os
import sys
from contextlib import suppress
from importlib.util import find_spec

from tinytorch._support.base.installing import install_command

__all__: list[str] = []
NEEDED = ("pydantic", "starlette", "uvicorn")


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser("python -m tinytorch.serve", description=__doc__)
    add, key = parser.add_argument, os.environ.get("TINYTORCH_API_KEY")
    add("model", metavar="MODEL", help="a folder, a name on the Hugging Face hub, or `tiny`")
    add("--port", metavar="N", type=int, default=8000, help="8000; with 0, any that is free")
    add("--host", metavar="H", default="127.0.0.1", help="127.0.0.1; any other needs --api-key")
    add("--adapter", metavar="FOLDER", help="a LoRA adapter, to merge into the model")
    add("--bits", type=int, choices=(32, 8, 4), default=8, help="for each weight (8)")
    add("--api-key", metavar="KEY", default=key, help="for clients to send; or TINYTORCH_API_KEY")
    return parser


def _serve(options: argparse.Namespace) -> None:
    if missing := [name for name in NEEDED if not find_spec(name)]:
        advice = install_command(" ".join(missing))
        raise ImportError(f"the server needs the `serve` extra: run {advice}")
    from tinytorch._support.serving import launch
    from tinytorch._support.serving.access import is_loopback
    from tinytorch._support.serving.app import Service
    from tinytorch._support.serving.worker import Worker

    host, key = options.host, options.api_key
    if key is not None and not (key and all("!" <= character <= "~" for character in key)):
        raise ValueError("an API key is made of ASCII letters, digits and marks, with no spaces")
    if not (key or is_loopback(host)):
        raise ValueError(f"--host {host!r} lets other machines in, so it needs --api-key")
    if not 0 <= options.port < 2**16:
        raise ValueError(f"--port is from 0 to 65535, not {options.port}")
    with launch.listen(host, options.port) as listener:
        print(f"Loading {options.model}", flush=True)
        engine = launch.load_engine(options.model, options.adapter, options.bits)
        service = Service(Worker(engine, launch.warmed_backend(engine)), options.model, key)
        url = f"http://{f'[{host}]' if ':' in host else host}:{listener.getsockname()[1]}"
        print(f"Chat at {url}, or give a client the base URL {url}/v1. Ctrl-C stops.", flush=True)
        launch.Server(service).run([listener])


if __name__ == "__main__":
    try:
        with suppress(KeyboardInterrupt):  # uvicorn raises it again, unless the shell ignores it
            _serve(_parser().parse_args())
        print("Stopped.")
    except (ImportError, OSError, ValueError) as error:
        print(f"Cannot serve: {error}", file=sys.stderr)
        sys.exit(2)
