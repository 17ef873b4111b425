"""The duplicates, groups and motifs that were found, kept beside the index. They name no file, and may be deleted."""

import hashlib
import json
from collections.abc import Collection
from pathlib import Path
from typing import Any

from cbir.duplicates.comparison import Comparison, Side
from cbir.duplicates.parameters import PARAMETERS, WEIGHTS
from cbir.engine.discovering.kept import keep, read_kept
from cbir.engine.discovering.listing import Row
from cbir.engine.discovering.members import Comparisons
from cbir.engine.snapshot import Snapshot
from cbir.ranking.protocols import EMBEDDINGS, WORDS
from cbir.version import __version__

_MAX_ANSWERS = 4
_METHOD = [
    __version__,
    WEIGHTS,
    repr(PARAMETERS),
    list(Side._fields),
    list(Comparison._fields),
    list(Row._fields),
]  # another would have found something else


def digest(*values: object) -> str:
    return hashlib.sha256(ascii(values).encode()).hexdigest()


class KeptAnswers:
    """The answers to the last few questions. They hold while the index's options and models, and `method`, do."""

    def __init__(self, snapshot: Snapshot, file: Path, *method: object) -> None:
        models = [model.file for name in (WORDS, EMBEDDINGS) if (model := snapshot.state.models.get(name))]
        self._file, self._method = file, [__version__, digest(snapshot.options, models, *method)]
        self._answers = read_kept(file, self._method).get("answers", {})

    def get(self, question: object) -> Any:
        return self._answers.get(digest(question))

    def put(self, question: object, answer: Any) -> None:
        self._answers.pop(digest(question), None)
        answers = [*self._answers.items(), (digest(question), answer)]
        keep(self._file, self._method, answers=dict(answers[-_MAX_ANSWERS:]))


class ResultCache:
    """The groups of duplicates, and the comparisons behind them."""

    def __init__(self, file: Path) -> None:
        self._file = file
        self._stored: dict[str, Any] = {"answers": {}, "comparisons": "{}"} | read_kept(file, _METHOD)

    def answer(self, key: str) -> tuple[list[list[Row]] | None, str]:
        """Return the groups that were kept under this key, if any, and the digest of their files' situations then."""
        groups, situations = self._stored["answers"].get(key, (None, ""))
        return groups and [
            [Row._make(tuple(cell) if isinstance(cell, list) else cell for cell in row) for row in group]
            for group in groups
        ], situations

    def comparisons(self) -> Comparisons:
        """Return the comparisons. They are stored as JSON within the JSON, as an answer does not need them parsed."""
        return {
            key: found and Comparison.from_lists(found)
            for key, found in json.loads(self._stored["comparisons"]).items()
        }

    def keep(
        self,
        key: str,
        groups: list[list[Row]],
        situations: str,
        comparisons: Comparisons,
        contents: Collection[str] | None,
    ) -> None:
        """Store an answer, with the comparisons between these `contents`, or with all."""
        answers = dict([*self._stored["answers"].items(), (key, (groups, situations))][-_MAX_ANSWERS:])
        kept = {
            pair: found
            for pair, found in comparisons.items()
            if contents is None or all(each in contents for each in pair.split()[:2])
        }
        keep(self._file, _METHOD, answers=answers, comparisons=json.dumps(kept))
