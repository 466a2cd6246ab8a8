"""The harness's own cost in time and memory, as ratios measured in one run.

eval "$(.ci/rigs/docker)" "$(.ci/rigs/sforge)"
python -m benchmarks.harness [sforge] [schedule] [unrelated] [memory] [react] [growth]
"""

import argparse
import json
import statistics
import sys
import tempfile
import time
from importlib.metadata import entry_points
from pathlib import Path

from benchmarks import versus_sforge
from pytest_edgebench.results import EpisodeResult
from pytest_edgebench.runs.folder import RunFolder
from pytest_edgebench.runs.plan import RunPlan
from tests.support.project import Project, as_agent, wait_for, workers_of
from tests.support.scripted_model import Run, ScriptedModel, in_order


def seconds_of(project, *command):
    started = time.monotonic()
    process = project.start(sys.executable, "-m", *command)
    assert process.wait() == 0, process.log.read_text()
    return time.monotonic() - started


def schedule(project):
    for number, budget in enumerate((10, 10, 10, 60, 60, 60)):
        project.add_task(f"task{number}", budget=budget)
    seconds = seconds_of(project, "pytest", *as_agent("sleep 600", "docker"), "-n", "3")
    print(f"budgets of 60, 60, 60, 10, 10 and 10 s on 3 workers: {seconds:.1f} s")
    yield "wall time, as a multiple of the ideal 70 s", seconds / 70, 1.1


def unrelated(project):
    project.write("test_it.py", "def test_it():\n    assert 1 + 1 == 2\n")
    pairs = [
        [seconds_of(project, "pytest", *more) for more in ((), ("-pno:pytest_edgebench.plugin",))]
        for _ in range(21)
    ]
    with_s, without_s = map(statistics.median, zip(*pairs, strict=True))
    print(f"one unrelated test: {with_s:.3f} s with the plugin, {without_s:.3f} s without")
    yield "unrelated run, as a multiple of one without the plugin", with_s / without_s, 1.1


def worker_mb(running):
    (worker,) = workers_of(running)
    status = Path(f"/proc/{worker}/status").read_text()
    return int(status.partition("VmRSS:")[2].split()[0]) * 1024 / 1e6


def worker_growth(project, running, agent):
    sizes = []
    for count in (100, 1000):
        wait_for(lambda: list(project.out.glob(f"episodes/*/submissions/agent-{count}")), 3600)  # noqa: B023
        sizes.append(worker_mb(running))
    print(f"a worker with {agent}: {sizes[0]:.1f} MB at 100 submissions, {sizes[1]:.1f} at 1,000")
    yield "memory per episode, in MB", max(sizes), 80
    yield "memory at 1,000 submissions, as a multiple of that at 100", sizes[1] / sizes[0], 1.05


def memory(project):
    project.add_task(budget="5h")
    agent = as_agent("for ((n = 0; ; n++)); do echo $n >answer; edgebench-submit; done", "docker")
    yield from worker_growth(project, project.start_pytest(*agent, "-n", "1"), "a command")


def react(project):
    """This agent lives in the worker. Its output fills the context every 40 steps or so."""
    project.add_task(budget="5h")
    step = Run("echo $RANDOM >answer; edgebench-submit; seq $RANDOM 99999 | head -c 8000")
    with ScriptedModel(in_order(step)) as model:
        project.env["EDGEBENCH_API_KEY"] = model.key
        running = project.start_pytest(
            *("--edgebench-model=claude-opus-4-8", f"--edgebench-api-base={model.url}"),
            *("--edgebench-sandbox=docker", "-n", "1"),
        )
        yield from worker_growth(project, running, "react")
        project.close()


def write_run(folder, submissions):
    episodes = [
        EpisodeResult(f"t{n}", f"t{n}", model="m", budget_s=3600.0, folder=f"episodes/t{n}")
        for n in range(20)
    ]
    RunPlan({"id": "growth", "settings": {}}, episodes).save(folder)
    judged = [
        {"event": "judged", "round": f"agent-{n}", "at_s": 3600 * n / submissions, "valid": True}
        | {"score": 90 * (n / submissions) ** 0.3}
        for n in range(1, submissions + 1)
    ]
    lines = [
        json.dumps(each) + "\n" for each in (*judged, {"event": "ended", "status": "completed"})
    ]
    for episode in episodes:
        folder.episode(episode.folder).path.mkdir(parents=True)
        folder.episode(episode.folder).journal.write_text("".join(lines))


def growth(project):
    collecting, reporting, made = [], [], 0
    for size in (500, 5000):
        for number in range(made, made := size):
            project.add_task(f"task{number}")
        collecting.append(seconds_of(project, "pytest", "--edgebench-model=m", "--co", "-q"))
        write_run(folder := RunFolder(project.path / f"run{size}"), size)
        command = ("pytest_edgebench.cli", "report", folder.path, f"--out=report{size}.html")
        reporting.append(seconds_of(project, *command))
    for name, (tenth_s, whole_s) in (
        ("collecting 5,000 tasks", collecting),
        ("reporting 100,000 submissions", reporting),
    ):
        print(f"{name}: {whole_s:.1f} s; a tenth of them: {tenth_s:.1f} s")
        yield f"{name}, as a multiple of a tenth", whole_s / tenth_s, 12


PARTS = {
    "sforge": versus_sforge.measure,
    **{part.__name__: part for part in (schedule, unrelated, memory, react, growth)},
}


def other_plugins():
    """The development tools' own plugins, whose start-up would blur every figure."""
    return set(entry_points(group="pytest11").names) - {"pytest_edgebench.plugin", "xdist"}


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("parts", nargs="*", help=f"of {', '.join(PARTS)} (default: all)")
    missed = False
    for name in parser.parse_args().parts or PARTS:
        with tempfile.TemporaryDirectory() as folder:
            project = Project(Path(folder))
            project.env["PYTEST_ADDOPTS"] = " ".join(f"-pno:{name}" for name in other_plugins())
            try:
                for measure, figure, most in PARTS[name](project):
                    missed |= figure > most
                    verdict = "MISSED" if figure > most else "met"
                    print(f"  {measure}: {figure:.3g} (at most {most}: {verdict})", flush=True)
            finally:
                project.close()
    return int(missed)


if __name__ == "__main__":
    sys.exit(main())
