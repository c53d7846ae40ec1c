"""Tokenization for any language, and a heuristic that distinguishes prose from labels."""

import re
import unicodedata
from collections.abc import Sequence
from itertools import chain, pairwise

MAX_TERMS_PER_TEXT = 200
MAX_NAME_WORDS = 12
MAX_SAMPLED_TEXTS = 2000
MIN_SENTENCE_WORDS, MIN_PHRASE_WORDS = 8, 4
MIN_NAME_COUNT = 50

# Scripts without spaces between words: Thai, Lao, Myanmar, Khmer, kana and Han. Hangul is included
# because its particles are attached to words.
_UNSPACED = (
    "\u0e01-\u0eff\u1000-\u109f\u1780-\u17d3\u3041-\u30fa\u30fc-\u30ff"
    "\u3400-\u9fff\uac00-\ud7a3\U00020000-\U000323af"
)
# `\w` excludes combining marks, which are the vowels of Indic scripts.
_MARKS = "".join(c for c in map(chr, range(0x300, 0x1E00)) if unicodedata.category(c)[0] == "M")
_LETTERS = f"[^\\W_{_UNSPACED}]"
_WORD = re.compile(f"{_LETTERS}+(?:[{_MARKS}]+{_LETTERS}*)*")
_UNSPACED_RUN = re.compile(f"[{_UNSPACED}]+")
_ASCII_WORD = re.compile("[a-z0-9]+")
_PHRASE_DELIMITER = re.compile(r"[,:;()\[\]|]")
_MARKUP = re.compile(r"</?[a-z][^<>]*>|&#?\w+;|['\u2019]s\b")


def split_words(text: str) -> list[str]:
    """Return case-folded words. A script without spaces yields character bigrams."""
    return _split_normalized(_normalize_text(text))


def extract_terms(text: str) -> list[str]:
    """Return the distinct words. A short text also yields word bigrams, which can name a series."""
    phrases = [*map(_split_normalized, _PHRASE_DELIMITER.split(_normalize_text(text)))]
    terms = [*chain.from_iterable(phrases)]
    if len(terms) <= MAX_NAME_WORDS and not _UNSPACED_RUN.search(text):
        for phrase in phrases:
            terms += map(" ".join, pairwise(phrase))
    return list(dict.fromkeys(terms))[:MAX_TERMS_PER_TEXT]


def is_prose(texts: Sequence[str]) -> bool:
    """Distinguish prose from labels, which are short and repeat.

    The more distinct the texts are, the fewer words they need to count as prose.
    """
    sample = texts[:: len(texts) // MAX_SAMPLED_TEXTS + 1]
    # A URL or a code has many tokens but no spaces, and counts as no words.
    spaced = (text for text in sample if " " in text or _UNSPACED_RUN.search(text))
    mean_words = sum(len(split_words(text)) for text in spaced) / len(sample)
    distinct_fraction = len(set(texts)) / len(texts)
    are_phrases = mean_words >= MIN_PHRASE_WORDS and distinct_fraction > 0.5
    are_names = mean_words >= 2 and distinct_fraction > 0.95 and len(texts) >= MIN_NAME_COUNT
    return mean_words >= MIN_SENTENCE_WORDS or are_phrases or are_names


def _normalize_text(text: str) -> str:
    return _MARKUP.sub(" ", unicodedata.normalize("NFKC", text).casefold())


def _split_normalized(text: str) -> list[str]:
    if text.isascii():
        return _ASCII_WORD.findall(text)
    runs = _UNSPACED_RUN.findall(text)
    bigrams = [run[start : start + 2] for run in runs for start in range(max(len(run) - 1, 1))]
    return _WORD.findall(text) + bigrams
