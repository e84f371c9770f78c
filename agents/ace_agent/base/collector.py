"""Python's garbage collector, in the processes that are ACE's own."""

import atexit
import gc


def collect_rarely() -> None:
    """Python's default rescans every imported module and loaded bullet many times over."""
    gc.set_threshold(100_000, 10, 10)
    atexit.register(gc.freeze)
