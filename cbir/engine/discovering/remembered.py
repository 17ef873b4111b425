"""What earlier searches for duplicates have found, kept beside the index. It names no file, and may go at any time."""

import gzip
import json
import zlib
from collections.abc import Collection
from contextlib import suppress
from pathlib import Path
from typing import Any

from cbir.atomic import atomic_write
from cbir.duplicates.comparison import Comparison
from cbir.duplicates.model import WEIGHTS
from cbir.engine.discovering.listing import Row
from cbir.engine.discovering.members import Comparisons
from cbir.version import __version__

_MOST_ANSWERS = 4
_JUDGE = [__version__, WEIGHTS, list(Comparison._fields), list(Row._fields)]  # another would have found something else


class Remembered:
    def __init__(self, file: Path) -> None:
        self._file = file
        self._stored: dict[str, Any] = {"judge": _JUDGE, "answers": {}, "comparisons": "{}"}
        with suppress(OSError, EOFError, ValueError, zlib.error):  # gzip's checksum shows any damage
            if (stored := json.loads(gzip.decompress(file.read_bytes())))["judge"] == _JUDGE:
                self._stored = stored

    def answer(self, question: str) -> tuple[list[list[Row]] | None, str]:
        """Return the groups that answered this question, if any, and the digest of their files' situations then."""
        groups, situations = self._stored["answers"].get(question, (None, ""))
        return groups and [
            [Row._make(tuple(cell) if isinstance(cell, list) else cell for cell in row) for row in group]
            for group in groups
        ], situations

    def comparisons(self) -> Comparisons:
        """They are a text within the text, as an answer does not need them parsed."""
        return {
            key: found and Comparison.from_lists(found)
            for key, found in json.loads(self._stored["comparisons"]).items()
        }

    def keep(
        self,
        question: str,
        groups: list[list[Row]],
        situations: str,
        comparisons: Comparisons,
        contents: Collection[str] | None,
    ) -> None:
        """With the comparisons between these `contents`, or all."""
        answers = dict([*self._stored["answers"].items(), (question, (groups, situations))][-_MOST_ANSWERS:])
        kept = {
            key: found
            for key, found in comparisons.items()
            if contents is None or all(each in contents for each in key.split()[:2])
        }
        content = json.dumps({"judge": _JUDGE, "answers": answers, "comparisons": json.dumps(kept)})
        with suppress(OSError), atomic_write(self._file) as temporary:  # a read-only index compares anew each time
            temporary.write_bytes(gzip.compress(content.encode(), 1))
