"""Reflection consistency of search and of each measure: python scripts/eval_mirror.py PATH

It takes the options of `cbir eval mirror`. `--measure FILE.py:NAME` judges your own function of two RGB arrays.
For a program of your own, start from `cbir.evaluation.mirror`.
"""

import sys

from cbir.cli import main

if __name__ == "__main__":
    main(["eval", "mirror", *sys.argv[1:]])
