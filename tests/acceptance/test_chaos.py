"""Kills the run's processes at random moments, and resumes each time."""

import contextlib
import json
import os
import random
import signal
import time

import pytest

from tests.support.project import as_agent, wait_for, workers_of
from tests.support.sandboxes import containers_of

# It notes each verdict in its workspace, which the final round brings back to us.
AGENT = """until [ "$STOP" = yes ]; do
    echo $((RANDOM % 100)) >answer
    verdict=$(edgebench-submit --json) && echo "$verdict" | tee -a seen
done"""


def kill(running, victim, draw):
    with contextlib.suppress(OSError, IndexError):  # no worker may be there at this moment
        if victim == "worker":
            os.kill(draw.choice(workers_of(running)), signal.SIGKILL)
            return
    (os.killpg if victim == "all" else os.kill)(running.pid, signal.SIGKILL)
    running.wait()


@pytest.mark.parametrize(
    "kills", [pytest.param(6, marks=pytest.mark.slow), pytest.param(50, marks=pytest.mark.extended)]
)
def test_no_verdict_is_lost_no_round_repeats_and_no_container_is_left(project, engine, kills):
    for name in "ab":
        project.add_task(name, budget="10h")
    options = (*as_agent(AGENT, "docker"), "-n", "2", "--edgebench-resume")
    options += ("--edgebench-eval-interval=2", "--edgebench-checkpoint-interval=2")
    draw, running = random.Random(kills), None
    for _ in range(kills):
        verdicts = len(project.events("judged"))
        if running is None or running.poll() is not None:
            running = project.start_pytest(*options, "--edgebench-env=STOP=no")
        # Half the kills fall into the start-up of a resume, and half among submissions.
        if draw.random() < 0.5:
            wait_for(
                lambda v=verdicts, r=running: project.events("judged")[v + 1 :] or r.poll(), 120
            )
            time.sleep(draw.uniform(0, 1))
        else:
            time.sleep(draw.uniform(0, 4))
        if running.poll() is None:
            kill(running, draw.choice(["controller", "worker", "all"]), draw)
    if running.poll() is None:
        kill(running, "controller", draw)

    assert project.pytest(*options, "--edgebench-env=STOP=yes").code == 0
    assert not containers_of(engine, project)
    checked = 0
    for episode in project.report()["episodes"]:
        folder = project.out / episode["folder"]
        events = map(json.loads, (folder / "journal.jsonl").read_text().splitlines())
        submitted = [event["round"] for event in events if event["event"] == "submitted"]
        assert len(submitted) == len(set(submitted))
        recorded = {each["round"]: each for each in episode["submissions"]}
        assert all(each["judged"] for each in recorded.values())
        noted = [path.read_text() for path in folder.glob("submissions/final/files/seen")]
        assert noted or not project.agent_log(episode)
        for line in "\n".join([*noted, project.agent_log(episode)]).splitlines():
            if line.startswith("{"):
                seen = json.loads(line)
                assert seen["score"] == recorded[seen["round"]]["score"]
                checked += 1
    print(f"{checked} noted verdicts checked, {len(project.events('started'))} starts")
    assert checked
