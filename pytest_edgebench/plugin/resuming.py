"""Whether a command is the same run as the one in a folder."""

from __future__ import annotations

from typing import Any

from pytest_edgebench.episode.plan import EpisodePlan
from pytest_edgebench.errors import InputError
from pytest_edgebench.runs.folder import RunFolder
from pytest_edgebench.runs.journal import JournalReader
from pytest_edgebench.runs.plan import RunPlan
from pytest_edgebench.sandboxes.protocol import Backend

# Each of these bears on what an agent can score. The rest, such as a cost cap, may change.
_FIXED = """model label agent agent_cmd effort continue_mode stop_hook provider env budget repeats
eval_interval cooldown max_submissions feedback iterate internet"""
# These may be what kept an episode from starting.
_FIXED_ONCE_STARTED = "images work_cpus work_memory judge_cpus judge_memory"


def check_same_run(folder: RunFolder, earlier: RunPlan, plans: list[EpisodePlan]) -> None:
    """Raises InputError naming what has changed. Fewer episodes than before is no change."""
    known = {episode.folder: episode for episode in earlier.episodes}
    by_task = {episode.task: episode for episode in earlier.episodes}
    changes: dict[str, str] = {}
    for plan in plans:
        episode = known.get(plan.folder) or by_task.get(plan.task.id)
        if episode is None:
            changes["task"] = f"the task {plan.task.id} was not part of it"
            continue
        if plan.task.digest != episode.task_digest:
            changes["digest"] = f"the task {plan.task.id} has been edited"
        names = _FIXED.split()
        if JournalReader(folder.episode(plan.folder).journal).catch_up().agent_started:
            names += _FIXED_ONCE_STARTED.split()
        changes |= _changed(
            earlier.run["settings"] | episode.settings, plan.settings.public(), names
        )
    if changes:
        raise InputError(
            f"this run cannot be resumed with other settings: {'; '.join(changes.values())}",
            file=folder.path,
            fix="Repeat its own command, or start a new run in another folder.",
        )


def check_no_twin(folder: RunFolder, run_id: str, backend: Backend) -> None:
    """A copy of a run folder has the original's id, and would take over its sandboxes."""
    origin = backend.runs().get(run_id)
    if origin and RunFolder(origin).is_live() and not origin.samefile(folder.path):
        raise InputError(
            f"this is a copy of the run in {origin}, which is still going",
            file=folder.path,
            fix="Wait for that run to end, or stop it.",
        )


def _changed(before: dict[str, Any], now: dict[str, Any], names: list[str]) -> dict[str, str]:
    return {
        name: f"{name.removesuffix('_mode').replace('_', '-')} was {before[name]!r}, and is now "
        f"{now[name]!r}"
        for name in names
        if name in before and before[name] != now[name]
    }
