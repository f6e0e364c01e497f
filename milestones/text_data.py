"""The text that a milestone learns from: the embedded one, Shakespeare, or a user's own."""

from downloads import locate

from tinytorch._support.datasets import load_text

MOST_BYTES = 2**28
ADVICE = "Give --data a UTF-8 text file, or `shakespeare` to download Tiny Shakespeare."


def read_text(name_or_path: str | None) -> str:
    if name_or_path is None:
        return load_text()
    path = locate(name_or_path, "shakespeare")
    if path.stat().st_size > MOST_BYTES:
        raise ValueError(f"{path} is over the limit of {MOST_BYTES >> 20} MiB")
    try:
        text = path.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError as error:
        raise ValueError(f"{path} is not UTF-8 text ({error}): save it as UTF-8") from None
    if "\0" in text:
        raise ValueError(f"{path} holds zero bytes, so it is UTF-16 or not text: save it as UTF-8")
    return text
