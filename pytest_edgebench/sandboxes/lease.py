"""Ties a container's life to ours, with nothing but bash inside it.

A container outlives the process that started it. So a guard in it listens for our heartbeats
and kills every other process when they stop, and its first process exits when the guard is gone.
"""

from __future__ import annotations

import contextlib
import threading
from collections.abc import Callable

from pytest_edgebench.errors import SandboxError
from pytest_edgebench.sandboxes.command import within
from pytest_edgebench.sandboxes.protocol import Process

HARNESS_DIR = "/opt/edgebench"
HEARTBEAT_S = 5
SILENCE_S = 30
# Long enough for a new guard to take over after a dropped stream.
GRACE_S = 3
ANSWER_TIMEOUT_S = 20

# `kill -1` spares the caller and the first process, and catches `setsid` and `sudo` children.
_GUARD = f"""
mkdir -p {HARNESS_DIR} && cd {HARNESS_DIR} && echo $$ >guard || exit
trap '' TERM INT HUP PIPE
while read -r -t {SILENCE_S} word; do
    kill -USR1 1
    answer=ok
    case $word in
        kill) kill -KILL -1 2>/dev/null ;;
        lapsed) [[ -e lapsed ]] && rm lapsed && answer=yes ;;
    esac
    echo $answer
done
sleep {GRACE_S}
[[ -e guard && $(<guard) != $$ ]] && exit
: >lapsed
kill -KILL -1
"""


def first_process(idle_s: float) -> list[str]:
    """The command of a container: it reaps orphans, and exits `idle_s` after the last heartbeat."""
    naps = int(idle_s // HEARTBEAT_S)
    script = f"trap naps=0 USR1; while ((naps++ < {naps})); do sleep {HEARTBEAT_S} & wait $!; done"
    return ["bash", "-c", script]


class Lease:
    def __init__(self, spawn_as_root: Callable[[str], Process], delay_s: float = 0.0) -> None:
        """A `delay_s` spares a short-lived container the cost of a guard."""
        self._spawn, self._delay_s = spawn_as_root, delay_s
        self._guard: Process | None = None
        self._talking = threading.Lock()
        self._ended = threading.Event()
        threading.Thread(target=self._beat, daemon=True).start()

    def kill_processes(self) -> None:
        self._ask("kill")

    def lapsed(self) -> bool:
        return self._ask("lapsed") == "yes"

    def end(self) -> None:
        self._ended.set()
        if self._guard:
            self._guard.close()

    def _beat(self) -> None:
        self._ended.wait(self._delay_s)
        while not self._ended.is_set():
            with contextlib.suppress(SandboxError):
                self._ask("beat")
            # Twice within the grace time, so that a dropped stream is replaced before it ends.
            self._ended.wait(GRACE_S / 2)

    def _ask(self, word: str) -> str:
        with self._talking:
            answer = ""
            for _ in range(2):
                if self._ended.is_set():
                    break
                guard = self._guard = self._guard or self._spawn(_GUARD)
                if (answer := _exchange(guard, word)) in ("ok", "yes") and not self._ended.is_set():
                    return answer
                guard.close()
                self._guard = None
            raise SandboxError(f"the sandbox does not answer: {answer or 'its stream ended'}")


def _exchange(guard: Process, word: str) -> str:
    line = b""
    with contextlib.suppress(SandboxError), within(ANSWER_TIMEOUT_S, guard):
        guard.write(f"{word}\n".encode())
        while not line.endswith(b"\n") and len(line) < 4096 and (data := guard.read()):
            line += data
    return line.decode(errors="replace").strip()
