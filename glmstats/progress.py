"""Progress bars that appear only for long work, and only where someone is watching."""

import sys
import threading
import time
from collections.abc import Callable
from contextvars import ContextVar
from types import TracebackType
from typing import Any, Self

DELAY = 2.0  # seconds
_REFRESH = 0.5
# Called as each pass over partitions begins, for whoever reports progress.
ON_PASS: ContextVar[Callable[[], None]] = ContextVar("ON_PASS", default=lambda: None)


def _is_watched() -> bool:
    """Say whether the error stream is a terminal or a notebook's, rather than a log."""
    stream = sys.stderr
    if stream is None or getattr(stream, "closed", False):
        return False
    return type(stream).__module__.startswith("ipykernel") or stream.isatty()


class Progress:
    """A context that shows a bar once the work has run long, in a terminal or a notebook.

    A pass over partitions can take minutes, so from the first one on a thread keeps the bar's
    clock running, and a bar that counts "passes" counts those.
    """

    def __init__(self, label: str, unit: str, total: int | None = None) -> None:
        self.label, self.unit, self.total = label, unit, total
        self.started = time.monotonic()
        self.done, self.passes, self.remark = 0, 0, ""
        self.bar: Any = None
        self.lock = threading.Lock()
        self.clock: threading.Thread | None = None

    def __enter__(self) -> Self:
        self.token = ON_PASS.set(self._on_pass)
        return self

    def update(self, done: int, remark: str = "") -> None:
        """Say how much is done."""
        self.done, self.remark = done, remark
        self._draw()

    def _on_pass(self) -> None:
        self.passes += 1
        if self.clock is None and _is_watched():
            self.over = threading.Event()
            self.clock = threading.Thread(target=self._keep_time, daemon=True)
            self.clock.start()
        self._draw()

    def _keep_time(self) -> None:
        while not self.over.wait(_REFRESH):
            self._draw()

    def _draw(self) -> None:
        elapsed = time.monotonic() - self.started
        if elapsed <= DELAY or not _is_watched():
            return
        from tqdm import tqdm

        with self.lock:
            done = self.passes if self.passes and self.unit == "passes" else self.done
            if self.bar is None:
                count = "{desc}: pass {n} [{elapsed}{postfix}]" if self.unit == "passes" else None
                self.bar = tqdm(
                    desc=self.label,
                    total=self.total,
                    unit=f" {self.unit}",
                    bar_format=count,
                    leave=False,
                )
                self.bar.start_t -= elapsed
            self.bar.n = done
            self.bar.set_postfix_str(self.remark)

    def __exit__(
        self, kind: type | None, error: BaseException | None, traceback: TracebackType | None
    ) -> None:
        ON_PASS.reset(self.token)
        if self.clock is not None:
            self.over.set()
            self.clock.join()
        if self.bar is not None:
            self.bar.close()
