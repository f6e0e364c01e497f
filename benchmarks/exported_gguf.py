"""llama.cpp runs what `export_gguf` writes, with the file's own tokenizer and chat template.

It exits with 1 if the prompt's ids differ from ours, or in f32 the greedy reply does.
"""

from argparse import ArgumentParser
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import llama_cpp
from llama_decode import MODEL

from tinytorch._support.fast.launching import thread_count
from tinytorch._support.tuning.gguf_file import FILE_TYPES
from tinytorch.models.llama import ChatFormat, Llama
from tinytorch.tuning.finetune import export_gguf, greedy_reply

PROMPT = "Send 12 teapots to Zoë in Zagreb."
AWKWARD = "It's  3,140.5 km\t— naïve 🙂\n\n   42 x"
TOKENS = 32


def main() -> None:
    parser = ArgumentParser(description=__doc__)
    parser.add_argument("model", nargs="?", default=MODEL, help="a name on the hub, or a folder")
    source = parser.parse_args().model
    model, layout = Llama.from_pretrained(source), ChatFormat(source)
    messages: Any = [{"role": "user", "content": PROMPT}]
    ours, agrees = "".join(greedy_reply(model, layout, messages, TOKENS)), True
    awkward, threads = [{"role": "user", "content": AWKWARD}], thread_count(None)
    print(f"ours: {ours!r}")
    for dtype in FILE_TYPES:
        with TemporaryDirectory() as folder:
            export_gguf(model, layout, path := Path(folder, "model.gguf"), dtype)
            peer = llama_cpp.Llama(
                str(path), n_threads=threads, n_threads_batch=threads, verbose=False
            )
            how: Any = {"temperature": 0, "repeat_penalty": 1, "max_tokens": TOKENS}
            answer: Any = peer.create_chat_completion(messages, **how)
            reply, prompt = answer["choices"][0]["message"]["content"], layout.encode(messages)
            same_ids = peer.input_ids[: answer["usage"]["prompt_tokens"]].tolist() == prompt
            ids = peer.tokenize(layout.text(awkward).encode(), add_bos=False, special=True)
            same_ids &= ids == layout.encode(awkward)
            agrees &= same_ids and (reply == ours or dtype != "f32")
            size = path.stat().st_size / 2**20
            print(f"{dtype}: {size:.1f} MB, {'our' if same_ids else 'OTHER'} ids, {reply!r}")
            peer.close()
    raise SystemExit(not agrees)


if __name__ == "__main__":
    main()
