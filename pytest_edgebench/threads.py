"""Work that its caller may walk away from."""

from __future__ import annotations

import threading
from collections.abc import Callable
from concurrent.futures import Future
from typing import TypeVar

T = TypeVar("T")


def in_thread(work: Callable[[], T]) -> Future[T]:
    """Not a pool's thread, which would keep the process from exiting while the work hangs."""
    outcome: Future[T] = Future()

    def run() -> None:
        try:
            outcome.set_result(work())
        except BaseException as error:  # noqa: BLE001  (`result` raises it again)
            outcome.set_exception(error)

    threading.Thread(target=run, daemon=True).start()
    return outcome
