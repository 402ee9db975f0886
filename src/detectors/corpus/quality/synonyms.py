"""Replacing words with synonyms, which is the perturbation behind the shift."""

import random
from collections.abc import Callable
from functools import cache
from typing import Any

from nltk.corpus import wordnet
from wiki_ru_wordnet import WikiWordnet

from detectors.errors import InputError

REPLACED_SHARE = 0.7


def require_wordnet() -> None:
    try:
        wordnet.ensure_loaded()
    except LookupError:
        raise InputError("METEOR and the shift need WordNet. Run: python -m nltk.downloader wordnet") from None


def perturb(text: str, synonym: Callable[[str], str], rng: random.Random) -> str:
    return " ".join(synonym(word) if rng.random() < REPLACED_SHARE else word for word in text.split())


def english_synonym(word: str) -> str:
    synsets = wordnet.synsets(word)
    return synsets[0].lemmas()[0].name() if synsets else word


def russian_synonym(word: str) -> str:
    """Wiktionary's synsets have no order, so the alphabet decides which lemma is first."""
    synsets = _wiktionary().get_synsets(word.lower())
    return min((entry.lemma() for synset in synsets for entry in synset.get_words()), default=word)


SYNONYMS = {"en": english_synonym, "ru": russian_synonym}


@cache
def _wiktionary() -> Any:
    return WikiWordnet()
