"""Normalising keywords, and finding them in a query."""

import difflib
import re
import unicodedata
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from cbir.errors import InputError

_MAX_PHRASE_WORDS = 8
# Not a library's stop words, which include "not" and "without".
_STOP_WORDS = {"a", "an", "and", "at", "in", "of", "on", "the", "with", "&"}


def keyword(text: str) -> str:
    """Return the normal form of a keyword: lower case, with single spaces."""
    return " ".join(unicodedata.normalize("NFKC", text).lower().split())


def tag_matrix(tags: Sequence[Iterable[str]]) -> tuple[list[str], Any]:
    """Return the known keywords in order, and a sparse row of them for each image."""
    from scipy import sparse
    from sklearn.preprocessing import MultiLabelBinarizer

    matrix = (binariser := MultiLabelBinarizer(sparse_output=True)).fit_transform(tags)
    return list(binariser.classes_), sparse.csr_array(matrix, dtype=np.float32)


def terms_in(text: str | Iterable[str], known: Iterable[str]) -> list[str]:
    """Split a query into terms, preferring the longest known keyword. Stop words go, unless they are keywords.

    >>> terms_in("The sky and a tigre in New York", ["new york", "sky", "tiger"])
    ['sky', 'tigre', 'new york']
    """
    keywords, found = set(known), []
    for phrase in re.split("[,;]", text) if isinstance(text, str) else text:
        words = keyword(phrase).split()
        while words:
            phrases = (" ".join(words[:size]) for size in range(min(len(words), _MAX_PHRASE_WORDS), 0, -1))
            term = next((each for each in phrases if each in keywords), words[0])
            found += [term] if term in keywords or term not in _STOP_WORDS else []
            del words[: len(term.split())]
    return list(dict.fromkeys(found))


def parse_words(text: str | Iterable[str], known: Sequence[str]) -> list[int]:
    """Return the positions in `known` of a query's keywords. An unknown one is an error."""
    numbers = {name: number for number, name in enumerate(known)}
    if not (terms := terms_in(text, known)):
        raise InputError("give at least one word")
    for term in (term for term in terms if term not in numbers):
        nearest = ", ".join(difflib.get_close_matches(term, known, 3, 0))
        raise InputError(f"no photo was tagged {term!r}; the nearest known words are {nearest}")
    return [numbers[term] for term in terms]
