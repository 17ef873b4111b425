"""Keywords as text."""

import difflib
import re
import unicodedata
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from cbir.errors import InputError

_LONGEST_PHRASE = 8  # words


def keyword(text: str) -> str:
    return " ".join(unicodedata.normalize("NFKC", text).lower().split())


def tag_matrix(tags: Sequence[Iterable[str]]) -> tuple[list[str], Any]:
    """The known keywords in order, and a sparse row of them for each image."""
    from scipy import sparse
    from sklearn.preprocessing import MultiLabelBinarizer

    matrix = (binariser := MultiLabelBinarizer(sparse_output=True)).fit_transform(tags)
    return list(binariser.classes_), sparse.csr_array(matrix, dtype=np.float32)


def parse_words(text: str | Iterable[str], known: Sequence[str]) -> list[int]:
    """The numbers of the keywords in a query. Several words that make one keyword are read as that."""
    numbers, found = {name: number for number, name in enumerate(known)}, []
    for phrase in re.split("[,;]", text) if isinstance(text, str) else text:
        words = keyword(phrase).split()
        while words:
            size = next(
                (size for size in range(min(len(words), _LONGEST_PHRASE), 0, -1) if " ".join(words[:size]) in numbers),
                0,
            )
            if not size:
                nearest = ", ".join(difflib.get_close_matches(words[0], known, 3, 0))
                raise InputError(f"no photo was tagged {words[0]!r}; the nearest known words are {nearest}")
            found.append(numbers[" ".join(words[:size])])
            del words[:size]
    if not found:
        raise InputError("give at least one word")
    return list(dict.fromkeys(found))
