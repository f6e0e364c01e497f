"""Eight clients at once against one at a time; and 1,000 requests, a third of them cancelled."""

import json
import threading
import time
from argparse import ArgumentParser
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from functools import partial
from http.client import HTTPConnection
from typing import Any

import numpy as np
import psutil
from harness import SETTLE_SECONDS, alone, chosen, own_process, seconds
from llama_decode import MODEL, our_model
from results import Figures, quartiles, record

NEW_TOKENS, ROUNDS = 64, 5
TEXTS = [
    "The best way to learn how neural networks work is to",
    "Once upon a time, in a small village by the",
    "The three most important causes of the French Revolution were",
    "To bake a loaf of bread, you first need",
    "Photosynthesis is the process by which green plants and",
    "In the middle of the night, the captain heard",
    "A hash table is a data structure that is used",
    "The river Nile flows through eleven countries, and it",
]
Replies = Callable[[list[list[int]]], list[Any]]  # to prompts that come at once


def gain(replies: Replies, rounds: int) -> Figures:
    """The prompts are shorter than a page, so no round gains from an earlier one's."""
    from tinytorch.text.tokenization import BPETokenizer

    prompts = [x[:10] for x in map(BPETokenizer.from_pretrained(MODEL).encode, TEXTS)]
    sides = (lambda: [replies([x])[0] for x in prompts]), partial(replies, prompts)
    same, times = sum(map(list.__eq__, sides[0](), sides[1]())), []
    for _ in range(rounds):
        time.sleep(SETTLE_SECONDS)
        times.append([seconds(side) for side in sides])
    single, together = len(prompts) * NEW_TOKENS / np.array(times).T
    return {
        "One at a time (tokens/s)": np.median(single),
        "At once (tokens/s)": np.median(together),
        "Gain": quartiles(together / single),
        "The same replies": f"{same} of {len(prompts)}",
    }


def by_engine(rounds: int) -> Figures:
    from tinytorch.generation.serving import Engine
    from tinytorch.optimization.acceleration import accelerate

    engine = Engine(our_model("int8"))
    with accelerate():
        engine.run.warm_up(len(TEXTS))
        return gain(partial(engine.generate, max_tokens=NEW_TOKENS), rounds)


def by_llama_cpp(rounds: int) -> Figures:
    from llama_cpp_peer import Peer, model_file, require_vectors

    from tinytorch._support.fast.launching import thread_count

    require_vectors()
    path, threads, trial = model_file(MODEL, "Q8_0"), thread_count(None), [[1] * 10] * len(TEXTS)
    peers = [Peer(path, threads, 2048, flash, texts=len(TEXTS)) for flash in (False, True)]
    tried = [(seconds(partial(x.generate_all, trial, 16)), x) for x in peers * 2]
    fastest = min(tried, key=lambda pair: pair[0])[1]
    return gain(partial(fastest.generate_all, count=NEW_TOKENS), rounds)


_servers: list[Any] = []


def start_server(model: str) -> int:
    """As `python -m tinytorch.serve` does, but in a thread, so that its pages can be counted."""
    from tinytorch._support.serving import launch
    from tinytorch._support.serving.app import Service
    from tinytorch._support.serving.worker import Worker

    engine, listener = launch.load_engine(model, None, 8), launch.listen("127.0.0.1", 0)
    engine.layout.end_ids = set()  # so that every reply has its full length
    _servers.append(launch.Server(Service(Worker(engine, launch.warmed_backend(engine)), "model")))
    threading.Thread(target=_servers[0].run, args=([listener],), daemon=True).start()
    return int(listener.getsockname()[1])


def server_state() -> tuple[int, int, float]:
    """Requests that have not ended, pages that are not free, and megabytes in memory."""
    service = _servers[0].service
    cache, resident = service.worker.engine.cache, psutil.Process().memory_info().rss / 2**20
    return service.active, cache.num_pages - len(cache.free), resident


@contextmanager
def asking(port: int, prompt: list[int], stream: bool) -> Iterator[HTTPConnection]:
    body = {"model": "model", "prompt": prompt, "max_tokens": NEW_TOKENS, "stream": stream}
    with closing(HTTPConnection("127.0.0.1", port)) as connection:
        headers = {"Content-Type": "application/json"}
        connection.request(
            "POST", "/v1/completions", json.dumps(body | {"temperature": 0}), headers
        )
        yield connection


def reply_to(port: int, stream: bool, prompt: list[int]) -> list[str]:
    with asking(port, prompt, stream) as connection:
        data = connection.getresponse().read()
    events = [x.removeprefix(b"data: ") for x in data.split(b"\n\n")[:-2]] if stream else [data]
    choices = [json.loads(event)["choices"][0] for event in events]
    assert choices[-1]["finish_reason"] == "length"
    return [choice["text"] for choice in choices]


def over_http(stream: bool, rounds: int) -> Figures:
    with own_process() as server, ThreadPoolExecutor(len(TEXTS)) as clients:
        ask = partial(reply_to, server.submit(start_server, MODEL).result(), stream)
        return gain(lambda prompts: list(clients.map(ask, prompts)), rounds)


def visit(port: int, number: int) -> None:
    """Every third client leaves: after its first token, or a moment after it has asked."""
    rng, stream = np.random.default_rng(number), bool(number % 2)
    prompt = [
        *range(40, 40 + 8 * (number % 5)),
        *rng.integers(2, 512, rng.integers(1, 60)).tolist(),
    ]
    if number % 3:
        reply_to(port, stream, prompt)
        return
    with asking(port, prompt, stream) as connection:
        connection.getresponse().readline() if stream else time.sleep(0.005)


def endure() -> None:
    with own_process() as server, ThreadPoolExecutor(24) as clients:
        port = server.submit(start_server, "tiny").result()
        for done in range(0, 1000, 250):
            list(clients.map(partial(visit, port), range(done, done + 250)))
            time.sleep(1)
            active, pages, megabytes = server.submit(server_state).result()
            figures = {"Requests left": active, "Pages in use": pages, "Memory (MB)": megabytes}
            record("cancelling", f"{done + 250:,}", figures, digits=4)


ROWS: dict[str, Callable[[int], Figures]] = {
    "Engine": partial(alone, by_engine),
    "Server": partial(over_http, False),
    "Server, streaming": partial(over_http, True),
    "llama.cpp, Q8_0": partial(alone, by_llama_cpp),
}

if __name__ == "__main__":
    parser = ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=ROUNDS, help="at least 2")
    options = chosen(parser, [*ROWS, "Cancelling"])
    for row in options.rows:
        record("serving", row, ROWS[row](options.rounds)) if row in ROWS else endure()
