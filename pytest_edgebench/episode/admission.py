"""Has episodes take turns at starting their containers, which is all CPU work.

Side by side they would all start late, and then all end at once and do the same again.
"""

from __future__ import annotations

import os
import time
from collections.abc import Iterator
from contextlib import contextmanager

from pytest_edgebench.locks import machine_lock

# One set-up keeps this many busy: the judge starts beside the work container.
_CPUS_A_TURN = 2
# A set-up that takes longer waits for something other than the CPU.
_PATIENCE_S = 3.0
_POLL_S = 0.01


@contextmanager
def turn_to_start() -> Iterator[None]:
    turns = max(1, (os.cpu_count() or 1) // _CPUS_A_TURN)
    locks = [machine_lock(f"start-{number}") for number in range(turns)]
    give_up_at = time.monotonic() + _PATIENCE_S
    try:
        while not any(lock.acquire(wait=False) for lock in locks) and time.monotonic() < give_up_at:
            time.sleep(_POLL_S)
        yield
    finally:
        for lock in locks:
            lock.release()
