"""Pavlidis's challenge for each measure: python scripts/eval_pavlidis.py [PATH] [--measure NAME] [--require 1,3]

It takes the options of `cbir eval pavlidis`. With no PATH, it derives the roles that it can from the demo's photos.
`--measure FILE.py:NAME` judges your own function of two RGB arrays, a similarity or a distance.
For a program of your own, start from `cbir.evaluation.pavlidis.evaluate`.
"""

import sys

from cbir.cli import main

if __name__ == "__main__":
    main(["eval", "pavlidis", *sys.argv[1:]])
