"""llama.cpp, through its C functions alone, so that its binding's Python is not in its time."""

import ctypes
from pathlib import Path
from typing import Any

import llama_cpp as cpp
import numpy as np
from platformdirs import user_cache_path
from results import FEATURES

# As NumPy and llama.cpp name them
VECTORS = {"AVX2": "AVX2", "AVX512F": "AVX512", "ASIMD": "NEON", "ASIMDDP": "DOTPROD"}
SILENCE = cpp.llama_log_callback(lambda *_: None)
cpp.llama_log_set(SILENCE, ctypes.c_void_p())
cpp.llama_backend_init()


def require_vectors() -> None:
    built = cpp.llama_print_system_info().decode()
    if lacking := [
        x for name, x in VECTORS.items() if FEATURES.get(name) and f" {x} = 1" not in built
    ]:
        raise SystemExit(
            f"This llama.cpp was built without {lacking[0]}, which the processor has, so it would "
            "be unfairly slow. Compile it here: pip install --force-reinstall --no-deps "
            "--no-cache-dir --no-binary llama-cpp-python llama-cpp-python"
        )


def model_file(model: str, kind: str) -> Path:
    """Of kind F32, or one that llama.cpp's quantizer makes at its defaults, such as Q8_0."""
    folder = user_cache_path("tinytorch-benchmarks", ensure_exists=True)
    path = folder / f"{Path(model).name}-{kind}-{cpp.__version__}.gguf"
    unfinished = path.with_suffix(".part")
    if path.exists():
        return path
    if kind == "F32":
        from tinytorch.models.llama import ChatFormat, Llama
        from tinytorch.tuning.finetune import export_gguf

        export_gguf(Llama.from_pretrained(model), ChatFormat(model), unfinished, "f32")
    else:
        how = cpp.llama_model_quantize_default_params()
        how.ftype = getattr(cpp, f"LLAMA_FTYPE_MOSTLY_{kind}")
        if cpp.llama_model_quantize(bytes(model_file(model, "F32")), bytes(unfinished), how):
            raise RuntimeError(f"llama.cpp could not quantize to {kind}")
    return unfinished.replace(path)


class Peer:
    def __init__(
        self,
        path: Path,
        threads: int,
        length: int,
        flash: bool = False,
        cache: str = "F16",
        texts: int = 1,
    ) -> None:
        model: Any = cpp.llama_model_load_from_file(bytes(path), cpp.llama_model_default_params())
        how = cpp.llama_context_default_params()
        how.n_ctx, how.n_threads, how.n_threads_batch = length, threads, threads
        how.flash_attn_type, how.no_perf, how.n_seq_max = int(flash), True, texts
        how.type_k = how.type_v = getattr(cpp, f"GGML_TYPE_{cache}")
        self.context: Any = cpp.llama_init_from_model(model, how)
        self.vocab_size = cpp.llama_vocab_n_tokens(cpp.llama_model_get_vocab(model))

    def logits(self, ids: list[int], rows: int = 1) -> np.ndarray:
        """It reads `ids` after those that it has read, and gives the last `rows` of logits."""
        tokens = (cpp.llama_token * len(ids))(*ids)
        batch = cpp.llama_batch_get_one(tokens, len(ids))
        batch.logits = (ctypes.c_int8 * len(ids))(*[0] * (len(ids) - rows), *[1] * rows)
        if code := cpp.llama_decode(self.context, batch):
            raise RuntimeError(f"llama_decode returned {code}")
        return np.ctypeslib.as_array(cpp.llama_get_logits(self.context), (rows, self.vocab_size))

    def forget(self) -> None:
        cpp.llama_memory_clear(cpp.llama_get_memory(self.context), False)

    def generate(self, prompt: list[int], count: int) -> list[int]:
        self.forget()
        new = [int(self.logits(prompt).argmax())]
        while len(new) < count:
            new.append(int(self.logits(new[-1:]).argmax()))
        return new

    def generate_all(self, prompts: list[list[int]], count: int) -> list[list[int]]:
        """In one batch. The prompts all have one length."""
        self.forget()
        texts, batch = list(map(list, prompts)), cpp.llama_batch_init(sum(map(len, prompts)), 0, 1)
        for turn in range(count):
            last = len(texts[0]) - 1
            rows = [(n, at) for n in range(len(texts)) for at in range(turn and last, last + 1)]
            for row, (n, at) in enumerate(rows):
                batch.token[row], batch.pos[row], batch.logits[row] = texts[n][at], at, at == last
                batch.n_seq_id[row], batch.seq_id[row][0] = 1, n
            batch.n_tokens = len(rows)
            if code := cpp.llama_decode(self.context, batch):
                raise RuntimeError(f"llama_decode returned {code}")
            shape = len(texts), self.vocab_size
            for text, row in zip(
                texts, np.ctypeslib.as_array(cpp.llama_get_logits(self.context), shape)
            ):
                text.append(int(row.argmax()))
        cpp.llama_batch_free(batch)
        return [text[-count:] for text in texts]

    def perplexity(self, ids: list[int], context: int) -> float:
        losses = []
        for start in range(0, len(ids) - 1, context):
            self.forget()
            piece = ids[start : start + context + 1]
            for row, token in zip(self.logits(piece[:-1], len(piece) - 1), piece[1:]):
                losses.append(np.log(np.exp(row - row.max()).sum()) + row.max() - row[token])
        return float(np.exp(np.mean(losses, dtype=np.float64)))
