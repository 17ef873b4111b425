"""The fitted part of the verdict: one logistic regression for each question, on a few measured quantities.

`model.json` has the weights, which `python -m scripts.fit_copies` writes.
"""

import json
from collections.abc import Mapping
from pathlib import Path

FILE = Path(__file__).with_name("model.json")
WEIGHTS: dict[str, dict[str, float]] = json.loads(FILE.read_bytes())


def odds(question: str, quantities: Mapping[str, float]) -> float:
    """The log of the odds that the answer is yes."""
    return sum(weight * (1 if name == "bias" else quantities[name]) for name, weight in WEIGHTS[question].items())
