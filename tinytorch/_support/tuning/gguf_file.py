"""A Llama, its tokenizer and its chat template in one GGUF file, which llama.cpp runs."""

from pathlib import Path
from typing import Any

import numpy as np

from tinytorch._support.base.installing import install_command
from tinytorch._support.llama import published_form
from tinytorch._support.pretrained import hub
from tinytorch._support.pretrained.bpe_vocabulary import DigitVocabulary, spelled
from tinytorch._support.pretrained.chat_format import ChatFormat
from tinytorch._support.pretrained.special_tokens import as_special_tokens
from tinytorch._support.pretrained.staging import staged

FILE_TYPES = {"f32": "ALL_F32", "f16": "MOSTLY_F16", "q8_0": "MOSTLY_Q8_0", "q4_0": "MOSTLY_Q4_0"}
GROUP = 32  # weights to a scale
FLOAT16_MAX = 65504


def export_gguf(model: Any, chat_format: ChatFormat, path: hub.Source, dtype: str = "q8_0") -> None:
    """Write a Llama for llama.cpp, with weights in "f32", "f16", "q8_0" or "q4_0".

    Merge its adapter first. This needs the `gguf` package, from the `models` extra.
    """
    try:
        import gguf
    except ModuleNotFoundError:
        raise ModuleNotFoundError(f"export_gguf needs gguf: {install_command('gguf')}") from None
    if (dtype := str(dtype).lower()) not in FILE_TYPES:
        raise ValueError(f"dtype is one of {', '.join(FILE_TYPES)}, not {dtype!r}")
    if (path := Path(path).expanduser().resolve()).is_dir():
        raise IsADirectoryError(f"{path} is a folder: give a file's name, such as model.gguf")
    (config, weights), layers = published_form(model), model.num_layers
    heads = {"q_proj": model.num_heads, "k_proj": model.num_kv_heads}
    writer = gguf.GGUFWriter(None, "llama")
    writer.add_name(path.stem)
    writer.add_file_type(gguf.LlamaFileType[FILE_TYPES[dtype]])
    writer.add_quantization_version(gguf.GGML_QUANT_VERSION)
    writer.add_block_count(layers)
    writer.add_context_length(model.max_seq_len)
    writer.add_embedding_length(model.embed_dim)
    writer.add_feed_forward_length(config["intermediate_size"])
    writer.add_head_count(model.num_heads)
    writer.add_head_count_kv(model.num_kv_heads)
    writer.add_layer_norm_rms_eps(config["rms_norm_eps"])
    writer.add_rope_freq_base(model.theta)
    writer.add_vocab_size(model.vocab_size)
    _add_tokenizer(writer, chat_format, model.vocab_size, gguf.TokenType)
    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, layers)
    for name, x in weights.items():
        kind, x = _stored_as(name, x.shape, dtype), x.astype(np.float32, copy=False)
        if not np.abs(x).max() <= (np.finfo(x.dtype).max if kind == "f32" else FLOAT16_MAX):
            raise ValueError(f"{name} holds NaN, or values too large for {kind}")
        if count := heads.get(name.split(".")[-2]):  # llama.cpp rotates neighbours, not halves
            x = x.reshape(count, 2, -1, x.shape[1]).swapaxes(1, 2).reshape(x.shape)
        stored, name = gguf.GGMLQuantizationType[kind.upper()], names.get_name(name, [".weight"])
        writer.add_tensor(name, gguf.quants.quantize(x, stored), raw_dtype=stored)
    with staged(path.parent) as stage:
        try:
            writer.write_header_to_file(stage / path.name)
            writer.write_kv_data_to_file()
            writer.write_tensors_to_file()
        finally:
            writer.close()


def _stored_as(name: str, shape: tuple[int, ...], dtype: str) -> str:
    if len(shape) == 1 or dtype == "f32":
        return "f32"
    if dtype == "f16" or shape[1] % GROUP:
        return "f16"
    return dtype if ".layers." in name else "q8_0"  # 4 bits in the head would cost much accuracy


def _add_tokenizer(writer: Any, layout: ChatFormat, size: int, types: Any) -> None:
    layout.require_fit(size)
    markers = as_special_tokens(layout.vocabulary.special)
    flags = [markers.flags_of(text) for text in markers]
    if markers.prefix_space or any(x.lstrip or x.rstrip or x.single_word for x in flags):
        raise ValueError("GGUF cannot hold a tokenizer's add_prefix_space, or its tokens' strips")
    if len(markers.first) > 1 or markers.last:
        raise ValueError("GGUF cannot hold a tokenizer that adds more than a first token to a text")
    spellings = spelled(layout.vocabulary)
    names = {token: name for name, token in spellings["vocab"].items()}
    kinds = dict.fromkeys(names, types.NORMAL)
    for token, flag in zip(markers.values(), flags):
        kinds[token] = types.CONTROL if flag.special else types.USER_DEFINED
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre("smollm" if type(layout.vocabulary) is DigitVocabulary else "gpt-2")
    writer.add_token_list([names.get(n, f"[PAD{n}]") for n in range(size)])
    writer.add_token_types([int(kinds.get(n, types.UNUSED)) for n in range(size)])
    writer.add_token_merges(spellings["merges"])
    roles = {role: markers[text] for role, text in layout.roles.items() if text in markers}
    ends = sorted(layout.end_ids, key=lambda token: token != roles.get("eos_token"))
    for add, token in zip([writer.add_eos_token_id, writer.add_eot_token_id], ends):
        add(token)
    writer.add_bos_token_id((*markers.first, roles.get("bos_token", ends[0]))[0])
    writer.add_add_bos_token(bool(markers.first))
    writer.add_chat_template(layout.template)
