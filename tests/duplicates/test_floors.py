"""Floors, a little under today's figures, on a slice of the duplicates benchmark."""

from collections import Counter

from benchmarks.common import read
from benchmarks.duplicates import PLAIN_EDITS, library
from benchmarks.generators.lookalikes import LOOKALIKES


def test_copies_among_real_photos_are_found_and_lookalikes_are_not(data, build, tmp_path):
    photos = [path for path in read(data, "holidays").images if path.stem.endswith("00")]  # one of each scene
    cases, _ = library(photos, tmp_path / "photos", seed=0, cases_each=4)
    groups = build([tmp_path / "photos"], max_side=400).duplicate_groups()
    number_of = {copy.path: number for number, group in enumerate(groups) for copy in group}
    joined = Counter(
        case.kind in LOOKALIKES for case in cases if number_of.get(case.first, -1) == number_of.get(case.second)
    )
    assert joined[False] >= 49  # of 52 copies
    assert joined[True] <= 1  # of 24 lookalikes
    assert sum(case.second in groups.redundant for case in cases if case.kind in PLAIN_EDITS) >= 13  # of 16
    assert not any(case.first in groups.redundant for case in cases)
    assert not any(case.second in groups.redundant for case in cases if case.kind in LOOKALIKES)
