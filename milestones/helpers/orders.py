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
CONSONANTS = "bcdfghjklmnprstvwyz"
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
    vocabulary, and make up more, of several tokens, as a rare name is. It must learn to copy.
    """
    rng = np.random.default_rng(seed)
    unseen = set(f"{NAMES} {CITIES} {ITEMS}".lower().split())
    proper, endings, plurals, singulars = (
        [x.decode().strip() for x in vocab if re.fullmatch(pattern, x)]
        for pattern in (
            rb" [A-Z][a-z]{1,8}",
            rb"[a-z]{1,4}",
            rb" [a-z]{2,8}s",
            rb" [a-z]{2,6}[a-rt-z]",
        )
    )

    def pick(choices: Sequence[str]) -> str:
        return choices[int(rng.integers(len(choices)))] if choices else made_up()

    def made_up() -> str:
        syllables = [pick(CONSONANTS) + pick("aeiou") for _ in range(rng.integers(2, 4))]
        return "".join(syllables)[int(rng.random() < 0.2) :] + pick(["", "", *"klmnrs"])

    def new_name() -> str:
        made = pick([pick(proper), pick(proper) + pick(endings), made_up()]).title()
        return new_name() if made.lower() in unseen else made

    def new_item() -> str:
        made = pick([pick(plurals), pick(plurals), pick(singulars) + "s", made_up() + "s"])
        return new_item() if made in unseen else made

    def order(name: str, city: str, item: str) -> Conversation:
        fields = {"name": name, "item": item, "count": int(rng.integers(2, 100)), "city": city}
        return exchange(pick(WORDINGS).format(**fields), json.dumps(fields))

    training = [order(new_name(), new_name(), new_item()) for _ in range(2000)]
    return training, [order(*(pick(x.split()) for x in (NAMES, CITIES, ITEMS))) for _ in range(100)]
