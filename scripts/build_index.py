"""Build or update an index of some folders: python scripts/build_index.py ~/Pictures"""

import argparse
import sys
from pathlib import Path

import cbir


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("paths", nargs="+", help="folders and files")
    parser.add_argument("-i", "--index", default=Path(__file__).resolve().parents[1] / "indexes" / "photos")
    arguments = parser.parse_args()
    try:
        with cbir.Index.build(arguments.index, arguments.paths, progress=True) as index:
            print(f"{len(index)} images in {index.directory}; {len(index.skipped)} skipped")
    except cbir.Error as error:
        sys.exit(f"error: {error}")


if __name__ == "__main__":
    main()
