"""Starting the `cbir` command."""

import atexit
import gc


def run() -> None:
    # Importing numba makes objects by the hundred thousand, and collecting among them slows every search.
    gc.set_threshold(100_000)
    atexit.register(gc.freeze)
    from cbir.cli import main

    main()


if __name__ == "__main__":
    run()
