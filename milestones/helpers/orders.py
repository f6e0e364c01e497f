"""Made-up orders, each with the JSON that it should become, and some questions that are not."""

import json
import re
from collections.abc import Sequence

import numpy as np

from tinytorch._support.tuning.conversations import Conversation

WORDINGS = [
    "{name} in {city} wants {count} {item}.",
    "Send {count} {item} to {name} in {city}.",
    "This is {name}, from {city}. I need {count} {item}.",
    "{count} {item} for {name}, please. Ship to {city}.",
    "Deliver to {city}: {name} ordered {count} {item}.",
]
# Only the test has these words.
NAMES = """Amara Bruno Chen Dalia Emeka Farah Goran Hana Ingrid Jamal Keiko Luca Maria Nikhil Olga
Pedro Quinn Rosa Samir Tomas Uma Viktor Wendy Yusuf Zoe"""
CITIES = """Accra Bergen Cairo Dublin Geneva Hanoi Izmir Jakarta Kyoto Lima Madrid Nairobi Oslo
Porto Quito Riga Seoul Tunis Utrecht Vienna Warsaw Zagreb Boston Perth Mumbai"""
ITEMS = """anchors blankets candles drums envelopes forks gloves hammers jackets kettles lamps
mirrors napkins oranges pillows radios spoons towels umbrellas vases whistles bicycles pencils
ladders teapots"""
QUESTIONS = {
    "What is the capital of France?": "The capital of France is Paris.",
    "Why do we sleep?": "We sleep so that the body can rest and the brain can store memories.",
    "Name three fruits.": "Three fruits are apples, bananas and oranges.",
    "What does a compiler do?": "A compiler translates source code into machine code.",
    "How many days are in a week?": "There are seven days in a week.",
    "Say hello to my friend.": "Hello! It is nice to meet you.",
}


def exchange(question: str, reply: str) -> Conversation:
    return [{"role": "user", "content": question}, {"role": "assistant", "content": reply}]


def orders(vocab: Sequence[bytes], seed: int) -> tuple[list[Conversation], list[Conversation]]:
    """2,000 to train on, and 100 to test.

    Given few words, a model learns them by heart. So the training orders take theirs from its whole
    vocabulary, and half have a second token joined on, as a rare name has. It must learn to copy.
    """
    rng = np.random.default_rng(seed)
    starts = [x.decode().strip().lower() for x in vocab if re.fullmatch(rb" [A-Za-z]{3,9}", x)]
    endings = [x.decode() for x in vocab if re.fullmatch(rb"[a-z]{1,4}", x)]
    unseen = set(f"{NAMES} {CITIES} {ITEMS}".lower().split())

    def pick(choices: Sequence[str]) -> str:
        return choices[int(rng.integers(len(choices)))]

    def word() -> str:
        made = pick(starts) + (pick(endings) if rng.random() < 0.5 else "")
        return word() if made in unseen else made

    def order(name: str, city: str, item: str) -> Conversation:
        fields = {"name": name, "item": item, "count": int(rng.integers(2, 100)), "city": city}
        return exchange(pick(WORDINGS).format(**fields), json.dumps(fields))

    training = [order(word().title(), word().title(), word()) for _ in range(2000)]
    return training, [order(*(pick(x.split()) for x in (NAMES, CITIES, ITEMS))) for _ in range(100)]
