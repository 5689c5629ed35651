"""The one callback through which long work reports and is cancelled."""

from collections.abc import Callable

Progress = Callable[[float, str], None]
"""Takes the share done, 0 to 1, and the current step. It cancels by raising `Cancelled`."""


def silent(done: float, step: str) -> None:
    """Report nothing and never cancel."""


def part(progress: Progress, start: float, end: float) -> Progress:
    """The callback for a step that fills `start` to `end` of the whole."""
    return lambda done, step: progress(start + done * (end - start), step)
