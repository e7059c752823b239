"""A status line on a terminal, for calls that last more than a few seconds."""

import shutil
import sys
import threading
import time
from collections.abc import Callable, Iterable, Iterator
from contextvars import ContextVar
from functools import wraps
from typing import Any, ParamSpec, TypeVar

QUIET_SECONDS = 2.0
REFRESH_SECONDS = 0.25

Arguments = ParamSpec("Arguments")
Result = TypeVar("Result")
Item = TypeVar("Item")


class _StatusLine(threading.Thread):
    """A thread, so that the clock also runs through one long step, such as training a forest."""

    def __init__(self, title: str) -> None:
        super().__init__(daemon=True)
        self.title, self.stages, self.finished = title, list[str](), threading.Event()

    def run(self) -> None:
        start = time.monotonic()
        if self.finished.wait(QUIET_SECONDS):
            return
        from tqdm import tqdm

        width, height = shutil.get_terminal_size()  # tqdm alone shows nothing where that is 0 × 0.
        with tqdm(bar_format="{desc}", leave=False, ncols=width - 1, nrows=height) as bar:
            while not self.finished.is_set():
                clock = f"{self.title}: {time.monotonic() - start:.0f} s"
                bar.set_description_str(", ".join([clock, *self.stages]))
                self.finished.wait(REFRESH_SECONDS)


_line: ContextVar[_StatusLine | None] = ContextVar("line", default=None)


def shows_progress(function: Callable[Arguments, Result]) -> Callable[Arguments, Result]:
    @wraps(function)
    def wrapper(*args: Arguments.args, **kwargs: Arguments.kwargs) -> Result:
        is_terminal = getattr(sys.stderr, "isatty", bool)()
        # A worker's line would be written over its caller's.
        if (
            not is_terminal
            or _line.get()
            or threading.current_thread() is not threading.main_thread()
        ):
            return function(*args, **kwargs)
        line = _StatusLine(f"madprune {function.__name__}")
        token = _line.set(line)
        line.start()
        try:
            return function(*args, **kwargs)
        finally:
            _line.reset(token)
            line.finished.set()
            line.join()

    return wrapper


def counting(
    items: Iterable[Item], what: str, total: int | None = None, size: Any = None
) -> Iterator[Item]:
    """The items, counted on the status line if there is one. A stream's count by their `size`."""
    line = _line.get()
    if line is None:
        yield from items
        return
    items = list(items) if total is None and size is None else items
    total, depth = len(items) if isinstance(items, list) else total, len(line.stages)
    try:
        line.stages[depth:], done = [what], 0
        for item in items:
            done += size(item) if size else 1
            line.stages[depth:] = [f"{what} {done:,}" + (f" of {total:,}" if total else "")]
            yield item
    finally:
        del line.stages[depth:]
