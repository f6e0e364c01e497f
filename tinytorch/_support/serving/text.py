"""A reply's text, given out as soon as no later token can change it."""

import codecs
from collections.abc import Sequence


class ReplyText:
    """It holds back part of a character, and an ending that may be the start of a stop string."""

    def __init__(self, stops: Sequence[str]) -> None:
        self._stops, self._held, self.is_stopped = stops, "", False
        self._decoder = codecs.getincrementaldecoder("utf-8")(errors="replace")

    def add(self, data: bytes, is_last: bool = False) -> str:
        """The text that these bytes make certain."""
        text = self._held + self._decoder.decode(data, is_last)
        # The stop string that ends first counts, so it does not matter how tokens cut the text.
        if found := [(text.find(x) + len(x), text.find(x)) for x in self._stops if x in text]:
            self.is_stopped = True
            return text[: min(found)[1]]
        places = () if is_last else range(len(text))
        end = next(
            (n for n in places if any(x.startswith(text[n:]) for x in self._stops)), len(text)
        )
        self._held = text[end:]
        return text[:end]
