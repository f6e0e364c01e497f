"""The server, as OpenAI's client, a browser and a terminal meet it. Each listens on loopback."""

import http.client
import json
import re
import signal
import socket
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing

import numpy as np
import openai
import pytest

import tinytorch as torch
from tinytorch._support.llama import TINY_LLAMA
from tinytorch._support.serving import app, launch
from tinytorch._support.serving.worker import Worker
from tinytorch.models.llama import Chat, Llama
from tinytorch.tuning.finetune import add_lora, save_adapter

# The client discourages /v1/completions.
pytestmark = pytest.mark.filterwarnings("ignore:deprecated:DeprecationWarning")
QUESTION = [{"role": "user", "content": "What is assert?"}]
CHAT = {"model": "tiny", "messages": QUESTION}
JSON = {"Content-Type": "application/json"}


def wait_until(condition):
    deadline = time.monotonic() + 120
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.005)


class Running:
    """The tiny model on NumPy, in this process, so that a test can look at its engine."""

    def __init__(self, listener):
        self.engine, self.port = launch.load_engine("tiny", None, 32), listener.getsockname()[1]
        self.service, self.url = (
            app.Service(Worker(self.engine), "tiny"),
            f"http://127.0.0.1:{self.port}",
        )
        self.client = openai.OpenAI(base_url=f"{self.url}/v1", api_key="key", max_retries=0)

    def chat(self, **settings):
        return self.client.chat.completions.create(**CHAT | settings)

    def connect(self):
        return closing(http.client.HTTPConnection("127.0.0.1", self.port, timeout=120))

    def send(self, body=CHAT, headers=JSON, path="/v1/chat/completions", method="POST"):
        with self.connect() as connection:
            connection.request(
                method, path, json.dumps(body) if type(body) is dict else body, headers
            )
            response = connection.getresponse()
            assert not response.getheader("access-control-allow-origin")
            return response.status, json.load(response)

    def is_idle(self):
        cache = self.engine.cache
        return (
            not (self.engine.is_busy or self.service.active) and len(cache.free) == cache.num_pages
        )


@pytest.fixture(scope="module")
def running():
    with launch.listen("127.0.0.1", 0) as listener:
        running = Running(listener)
        server = launch.Server(running.service)
        thread = threading.Thread(target=server.run, args=([listener],), daemon=True)
        thread.start()
        yield running
        server.should_exit = True
        thread.join()


@pytest.fixture
def server(running):
    yield running
    wait_until(running.is_idle)


@pytest.fixture(scope="module")
def answer(running):
    return "".join(Chat(running.engine.model, running.engine.layout).reply("What is assert?"))


@pytest.fixture
def dictate(server, monkeypatch):
    """Makes the model write a text, a byte to a token."""

    def start(text):
        layout = server.engine.layout
        ids = [*(layout.tokenizer.vocab.index(bytes([x])) for x in text.encode()), *layout.end_ids]
        rows = np.eye(512, dtype=np.float32)[ids]
        monkeypatch.setattr(
            server.engine, "run", lambda plan: [rows[len(x.reply)] for x, _ in plan]
        )

    return start


@pytest.fixture
def held(server, monkeypatch):
    """Until it is set, requests are admitted and get their pages, but no token."""
    released, step = threading.Event(), server.engine.step

    def waiting_step():
        server.engine.scheduler.schedule()
        return step() if released.wait(0.005) else []

    monkeypatch.setattr(server.engine, "step", waiting_step)
    return released


def test_the_model_is_listed(server):
    assert [each.id for each in server.client.models.list()] == ["tiny"]
    assert server.client.models.retrieve("tiny").object == "model"
    with pytest.raises(openai.NotFoundError, match="has the model 'tiny'"):
        server.chat(model="other")


def test_a_reply_is_the_models_own_whole_or_streamed(server, answer):
    reply = server.chat()
    type(reply).model_validate(reply.to_dict())  # which the client does not do by itself
    (choice,), usage = reply.choices, reply.usage
    assert (choice.message.content, choice.finish_reason) == (answer, "stop")
    assert usage.prompt_tokens == len(server.engine.layout.encode(QUESTION))
    assert usage.total_tokens == usage.prompt_tokens + usage.completion_tokens
    *chunks, last = server.chat(stream=True, stream_options={"include_usage": True})
    assert all(type(each).model_validate(each.to_dict()) for each in (*chunks, last))
    assert "".join(each.choices[0].delta.content for each in chunks) == answer
    assert [each.choices[0].finish_reason for each in chunks[-2:]] == [None, "stop"]
    assert (chunks[0].choices[0].delta.role, last.choices, last.usage) == ("assistant", [], usage)
    with server.client.chat.completions.stream(**CHAT) as stream:
        assert stream.get_final_completion().choices[0].message.content == answer


@pytest.mark.parametrize("top_k", [0, -1])
def test_a_top_k_below_1_is_no_limit(server, top_k):
    limits = ({"top_k": each} for each in (top_k, 10**6))
    replies = [server.chat(temperature=2, seed=1, extra_body=each) for each in limits]
    assert replies[0].choices[0].message == replies[1].choices[0].message


def test_what_clients_commonly_send_is_accepted(server, answer):
    parts = [{"role": "user", "content": [{"type": "text", "text": "What is assert?"}]}]
    idle = {"n": 1, "presence_penalty": 0.0, "logprobs": False, "user": "me", "stop": None}
    message = server.chat(messages=parts, top_p=0, seed=-1, **idle).choices[0].message
    assert message.content == answer
    idle = {"tool_choice": "auto", "parallel_tool_calls": True, "modalities": ["text"]}
    assert server.send(b"\xef\xbb\xbf" + json.dumps(CHAT | idle).encode())[0] == 200
    turns = [
        {"role": "developer", "content": "", "name": "me"},
        *QUESTION,
        message.model_dump(),
        *QUESTION,
    ]
    reply = server.chat(messages=turns, max_completion_tokens=2)
    assert (reply.usage.completion_tokens, reply.choices[0].finish_reason) == (2, "length")


def test_a_completion_takes_text_or_tokens(server, answer):
    layout, complete = server.engine.layout, server.client.completions.create
    text, ids = layout.text(QUESTION), layout.encode(QUESTION)
    for prompt in (text, [text], ids, [ids]):
        reply = complete(model="tiny", prompt=prompt, max_tokens=99)
        assert type(reply).model_validate(reply.to_dict()).choices[0].text == answer
    stream = complete(model="tiny", prompt=prompt, max_tokens=99, stream=True)
    assert "".join(each.choices[0].text for each in stream) == answer


@pytest.mark.parametrize(
    "stop, wanted",
    [
        (None, "é😀 EN END."),
        ("END", "é😀 EN "),
        (["x", "😀 E"], "é"),
        (".!", "é😀 EN END."),
        ("é", ""),
    ],
)
def test_no_part_of_a_stop_string_or_a_character_is_sent(server, dictate, stop, wanted):
    dictate("é😀 EN END.")
    chunks = [each.choices[0] for each in server.chat(stop=stop, stream=True)]
    assert ("".join(x.delta.content for x in chunks), chunks[-1].finish_reason) == (wanted, "stop")
    assert server.chat(stop=stop).choices[0].message.content == wanted


def test_a_seed_repeats_among_other_clients(server):
    def sampled(seed):
        return server.chat(seed=seed, temperature=2, max_tokens=12).choices[0].message.content

    alone = list(map(sampled, range(6)))
    with ThreadPoolExecutor(6) as clients:
        assert list(clients.map(sampled, range(6))) == alone
    assert len(set(alone)) > 1


def saying(content, **more):
    return CHAT | {"messages": [{"role": "user", "content": content, **more}]}


BAD = {
    "not JSON": (b"{", None, None),
    "not an object": (b"[]", None, None),
    "not UTF-8": (b'{"model": "\xff"}', None, None),
    "nested": (b'{"metadata": ' + b"[" * 10**5 + b"]" * 10**5 + b"}", None, None),
    "half a character": (saying("\ud800"), None, None),
    "no messages": ({"model": "tiny"}, "messages", None),
    "empty": (CHAT | {"messages": []}, "messages", None),
    "role": (saying("", role="tool"), "messages.0.role", None),
    "picture": (saying([{"type": "image_url"}]), "messages.0.content.0.type", None),
    "NaN": (CHAT | {"temperature": float("nan")}, "temperature", None),
    "a number as text": (CHAT | {"max_tokens": "5"}, "max_tokens", None),
    "no tokens": (CHAT | {"max_tokens": 0}, "max_tokens", None),
    "many stops": (CHAT | {"stop": ["x"] * 17}, "stop", None),
    "several choices": (CHAT | {"n": 2}, "n", "unsupported_parameter"),
    "misspelt": (CHAT | {"temprature": 1}, "temprature", "unsupported_parameter"),
    "long reply": (CHAT | {"max_tokens": 250}, "messages", "context_length_exceeded"),
    "long prompt": (saying("é " * 300), "messages", "context_length_exceeded"),
    "huge prompt": (saying("a" * 10**6), "messages", "context_length_exceeded"),
}


@pytest.mark.parametrize("name", BAD)
def test_a_bad_body_gets_openais_form_of_error(server, name):
    body, param, code = BAD[name]
    status, found = server.send(body)
    assert status == 400 and 0 < len(found["error"].pop("message")) < 200
    assert found["error"] == {"type": "invalid_request_error", "param": param, "code": code}


@pytest.mark.parametrize("prompt", ["", [], [512], [-1], [10**30], ["two", "texts"]])
def test_a_bad_prompt_is_refused(server, prompt):
    with pytest.raises(openai.BadRequestError, match="prompt"):
        server.client.completions.create(model="tiny", prompt=prompt)


def test_a_refusal_names_its_cause(server):
    def message(*request, **how):
        return server.send(*request, **how)[1]["error"]["message"]

    assert "half of a character" in message(saying("a\ud83d"))
    assert "half of a character" in message(saying("\ude00a"))
    assert "/v1/chat/completions" in message(path="/chat/completions")
    assert "far more" in message(CHAT | {"messages": [{"role": "user", "content": ""}] * 9999})
    for several in (["a", "b"], [[1], [2]]):
        assert "one prompt" in message({"model": "tiny", "prompt": several}, path="/v1/completions")


def test_a_wrong_path_or_size_is_refused(server):
    assert server.send(path="/v1/embeddings")[0] == 404
    assert server.send(None, method="GET")[0] == 405
    assert server.send(b"", JSON | {"Content-Length": str(2**40)})[0] == 413
    assert server.send(iter([b" " * (2**20 + 1)]))[0] == 413  # in chunks, of no stated length


def test_another_sites_page_cannot_call_it(server):
    for origin in ("https://example.com", "null", f"http://127.0.0.1:{server.port + 1}"):
        assert server.send(headers=JSON | {"Origin": origin})[0] == 403
    for name in ("example.com", "localhost.example.com", "127.0.0.1.example.com"):
        assert server.send(headers=JSON | {"Host": name, "Origin": f"http://{name}"})[0] == 403
    assert server.send(headers={"Content-Type": "text/plain"})[0] == 415
    assert server.send(None, {"Origin": "https://example.com"}, method="OPTIONS")[0] == 405
    for name in ("localhost:80", "[::1]:80"):
        assert server.send(headers=JSON | {"Host": name, "Origin": f"http://{name}"})[0] == 200


def test_a_key_is_required_once_it_is_set(server, monkeypatch):
    monkeypatch.setattr(server.service, "api_key", "key")
    assert server.chat(max_tokens=1).choices
    for sent in ({}, {"Authorization": "Bearer ke"}, {"Authorization": "Bearer \xe9"}):
        assert server.send(headers=JSON | sent)[1]["error"]["code"] == "invalid_api_key"
    with pytest.raises(openai.AuthenticationError):
        server.client.with_options(api_key="wrong").models.list()


@pytest.mark.parametrize("stream", [False, True])
def test_a_full_queue_gets_429_and_clients_that_leave_free_their_pages(server, held, stream):
    scheduler = server.engine.scheduler
    with ExitStack() as clients:
        for _ in range(app.MAX_REQUESTS):
            body = json.dumps(CHAT | {"stream": stream})
            clients.enter_context(server.connect()).request(
                "POST", "/v1/chat/completions", body, JSON
            )
        wait_until(lambda: len(scheduler.running) + len(scheduler.waiting) == app.MAX_REQUESTS)
        wait_until(lambda: any(server.engine.cache.users))
        with pytest.raises(openai.RateLimitError):
            server.chat()
    wait_until(server.is_idle)


def test_a_nan_in_one_request_does_not_disturb_another(server, held, answer):
    scheduler, complete = server.engine.scheduler, server.client.completions.create
    bad = complete(model="tiny", prompt=list(range(40, 60)), stream=True)
    good = server.chat(stream=True)
    wait_until(lambda: len(scheduler.running) == 2)
    request = scheduler.running[0]
    server.engine.cache.values[0][request.table[0]], request.computed = float("nan"), 1
    held.set()
    with pytest.raises(openai.APIError, match="not finite"):
        list(bad)
    assert "".join(each.choices[0].delta.content for each in good) == answer


def test_the_server_outlives_a_step_that_raises(server, monkeypatch, answer):
    with monkeypatch.context() as patch, pytest.raises(openai.InternalServerError):
        patch.setattr(server.engine, "run", lambda plan: 1 / 0)
        server.chat()
    assert server.chat().choices[0].message.content == answer


def test_the_chat_page_takes_the_key_and_shows_replies_as_text(
    server, dictate, browser, monkeypatch
):
    from playwright.sync_api import expect

    def say(text):
        page.get_by_label("Message").fill(text)
        page.keyboard.press("Enter")

    monkeypatch.setattr(server.service, "api_key", "key")
    dictate(markup := "<img src=x onerror=alert(1)> <b>é</b>")
    with closing(browser.new_page()) as page:
        page.goto(server.url)
        expect(page.get_by_role("alert")).to_contain_text("API key")
        page.get_by_label("API key").fill("key")
        say("<i>Hello</i>")
        expect(page.locator("main p")).to_have_text(["<i>Hello</i>", markup])
        expect(page.locator("#send")).to_have_text("Send")
        with page.expect_request("**/completions") as sent:
            say("é" * 300)
        roles = [each["role"] for each in sent.value.post_data_json["messages"]]
        assert roles == ["user", "assistant", "user"]
        expect(page.get_by_role("alert")).to_contain_text("The context is 256 tokens")
        expect(page.get_by_label("Message")).to_have_value("é" * 300)
        assert page.locator("main *").count() == 2
        page.get_by_text("New chat").click()
        expect(page.locator("main p")).to_have_count(0)


def test_an_adapter_is_merged_before_the_weights_are_quantized(tmp_path):
    model, prompt = add_lora(Llama.from_pretrained(TINY_LLAMA)), list(range(40, 50))
    before = model.generate([prompt], 4, temperature=0)[:, -4:].tolist()
    torch.manual_seed(0)
    for parameter in (each for each in model.parameters() if each.requires_grad):
        parameter.data.normal_(0, 0.2)
    save_adapter(model, tmp_path)
    after = model.generate([prompt], 4, temperature=0)[:, -4:].tolist()
    for bits, layer in ((32, "Linear"), (8, "Int8Linear"), (4, "Int4Linear")):
        engine = launch.load_engine("tiny", str(tmp_path), bits)
        assert type(engine.model.blocks[0].attention.q_proj).__name__ == layer
        assert bits == 4 or engine.generate([prompt], 4) == after != before


COMMAND = [sys.executable, "-m", "tinytorch.serve"]


def test_the_command_serves_in_int8_until_ctrl_c(answer):
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
    with subprocess.Popen([*COMMAND, str(TINY_LLAMA), "--port", "0"], **pipes) as process:
        try:
            (url,) = re.findall(
                r"http://127.0.0.1:\d+/v1", next(x for x in process.stdout if "http" in x)
            )
            client = openai.OpenAI(base_url=url, api_key="none")
            reply = client.chat.completions.create(model=str(TINY_LLAMA), messages=QUESTION)
            assert reply.choices[0].message.content == answer
            with closing(http.client.HTTPConnection("127.0.0.1", client.base_url.port)) as stalled:
                stalled.request("POST", "/v1/completions", b"{", JSON | {"Content-Length": "9"})
                client.models.list()  # by which time the server is waiting for the rest
                process.send_signal(signal.SIGINT)
                assert (process.wait(120), process.stdout.read()) == (0, "Stopped.\n")
        finally:
            process.kill()


def test_a_reply_that_is_under_way_is_told_that_the_server_stops(server, held, monkeypatch):
    monkeypatch.setattr(server.service.worker, "_is_closing", False)  # to be put back
    stream = server.chat(stream=True)
    server.service.worker.close()
    with pytest.raises(openai.APIError, match="shutting down"):
        list(stream)


def test_the_command_says_why_it_cannot_start(tmp_path):
    def refusal(*arguments, command=COMMAND):
        result = subprocess.run([*command, *arguments], capture_output=True, text=True, timeout=120)
        assert result.returncode == 2 and result.stderr.count("\n") == 1
        return result.stderr

    # The port is one that cannot exist, so nothing could be opened even if the guard failed.
    assert "needs --api-key" in refusal("tiny", "--host", "0.0.0.0", "--port", "-1")
    assert "API key" in refusal("tiny", "--api-key", "", "--port", "-1")
    assert "is not a folder" in refusal(str(tmp_path / "missing"), "--port", "0")
    assert "adapter_config" in refusal("tiny", "--adapter", str(tmp_path), "--port", "0")
    with socket.create_server(("127.0.0.1", 0)) as taken:
        assert "in use" in refusal("tiny", "--port", str(taken.getsockname()[1]))
    hidden = "import runpy, sys; sys.modules['uvicorn'] = None; "
    bare = [sys.executable, "-c", f"{hidden}runpy.run_module('tinytorch.serve', None, '__main__')"]
    assert "`serve` extra" in refusal("tiny", "--port", "0", command=bare)
