"""Progress bars that appear only for long work, and only where someone is watching."""

import sys
import time
from types import TracebackType
from typing import Any, Self

DELAY = 2.0  # seconds


class Progress:
    """A context that shows a bar once the work has run long, in a terminal or a notebook."""

    def __init__(self, label: str, unit: str, total: int | None = None) -> None:
        self.options = {"desc": label, "unit": f" {unit}", "total": total, "leave": False}
        self.started = time.monotonic()
        self.bar: Any = None

    def __enter__(self) -> Self:
        return self

    def update(self, done: int, remark: str = "") -> None:
        """Say how much is done."""
        if self.bar is None and time.monotonic() - self.started > DELAY:
            from tqdm import tqdm

            watched = "ipykernel" in sys.modules or (sys.stderr is not None and sys.stderr.isatty())
            self.bar = tqdm(initial=done, disable=not watched, **self.options)  # type: ignore[call-overload]
        if self.bar is not None and not self.bar.disable:
            self.bar.n = done
            self.bar.set_postfix_str(remark)

    def __exit__(
        self, kind: type | None, error: BaseException | None, traceback: TracebackType | None
    ) -> None:
        if self.bar is not None:
            self.bar.close()
