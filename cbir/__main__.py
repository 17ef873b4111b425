"""Starting the `cbir` command."""

import atexit
import gc
import logging
import signal
import sys
import threading

from cbir.parallel import start_no_blas_threads


def _keep_ctrl_c(dropped: "sys.UnraisableHookArgs") -> None:
    """Python drops an exception inside a clean-up callback, and h5py runs many. Send it again once outside."""
    if isinstance(dropped.exc_value, KeyboardInterrupt):
        threading.Timer(0.02, signal.raise_signal, [signal.SIGINT]).start()
    else:
        sys.__unraisablehook__(dropped)


def run() -> None:
    # Importing numba makes objects by the hundred thousand, and collecting among them slows every search.
    gc.disable()
    atexit.register(gc.freeze)
    sys.unraisablehook = _keep_ctrl_c
    logging.getLogger("cbir").setLevel(logging.INFO)
    start_no_blas_threads()
    # First, as deep in a chain of imports its loops straddle two chunks of Python's stack, and map one at each call.
    import numba  # noqa: F401

    from cbir.cli import main

    gc.freeze()
    gc.set_threshold(100_000)
    gc.enable()
    main()


if __name__ == "__main__":
    run()
