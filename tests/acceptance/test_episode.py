"""An episode as its agent and its user see it."""

import json
import re

from tests.support.project import as_agent, junit_of, rounds_of


def submitting(*answers, flags=""):
    return "; ".join(f"echo {answer} >answer; edgebench-submit {flags}" for answer in answers)


def test_the_best_submission_counts_and_everything_is_kept(project):
    project.add_task()
    script = f"{submitting(10, 70)}; echo 30 >answer; sforge-submit --json; edgebench-submit --list"
    outcome = project.pytest(*as_agent(f'{script}; cat "$EDGEBENCH_PROMPT_FILE"'))

    episode, log = project.episode(), project.agent_log()
    assert outcome.code == 0
    assert episode["nodeid"] == "tasks/echo.json::echo[m-r1]"
    assert rounds_of(episode) == [("agent-1", 10), ("agent-2", 70), ("agent-3", 30), ("final", 30)]
    assert (episode["status"], episode["score"], episode["best_round"]) == (
        "completed",
        70,
        "agent-2",
    )
    verdict = {"round": "agent-3", "valid": True, "raw_score": 30, "pass_rate": 0, "score": 30}
    assert verdict in [json.loads(line) for line in log.splitlines() if line.startswith("{")]
    assert "Best so far: 70.00 (agent-2)" in log and "Write a high number" in log
    second = project.out / episode["folder"] / "submissions/agent-2"
    assert (second / "files/answer").read_text() == "70\n"
    assert (second / "judge.log").read_text() == "TOTAL_SCORE 70\n"
    assert len(list(project.out.glob("objects/*/*"))) == 4  # 0, 10, 70 and 30, once each
    assert (project.out / "report.html").exists()


def test_scores_and_fit_in_junit_equal_the_json_with_and_without_workers(project):
    for name in ("a", "b"):
        project.add_task(name)
    agent = as_agent("for n in 10 30 50 62 68 71 72; do echo $n >answer; edgebench-submit; done")
    seen = []
    for workers in ("0", "2"):
        project.out = project.path / f"run{workers}"
        assert project.pytest(*agent, "-n", workers, "--junitxml=own.xml").code == 0
        model = project.report()["models"]["m"]
        for file in (project.out / "junit.xml", project.path / "own.xml"):
            suite, cases = junit_of(file)
            assert float(suite["edgebench.m.score"]) == model["score"] == 72
            for name in ("smax", "beta", "tmid_h", "r2"):
                assert float(suite[f"edgebench.m.fit.{name}"]) == model["fit"][name]
            seen.append((set(suite), cases))
    assert seen[0] == seen[1] == seen[2] == seen[3]
    assert cases["a[m-r1]"][1] == {
        "edgebench.score": "72.0",
        "edgebench.raw_score": "72.0",
        "edgebench.category": "Systems & Software Engineering",
        "edgebench.submissions": "8",
        "edgebench.cost_usd": "null",
        "edgebench.status": "completed",
    }


def test_each_outcome_agrees_in_terminal_junit_and_json(project):
    project.add_task("good")
    project.add_task("low", min_score=60)
    project.add_task("silent", judge={"eval_cmd": "exit 3"})
    project.add_task("wrecked", judge={"eval_cmd": 'grep -qx 0 answer && echo "TOTAL_SCORE 5"'})
    project.add_task(
        "slow",
        judge={"eval_cmd": "echo TOTAL_SCORE 9; grep -qx 0 answer || sleep 99", "eval_timeout": 3},
    )
    project.add_task("imaged", work={"image_tag": "0123456789ab"}, base_image="python")
    project.write(
        "tasks/BENCHMARK.yaml", "name: b\nbase_images: {python: {official_image: python}}"
    )
    outcome = project.pytest(*as_agent("echo 50 >answer"), "-n", "2")

    report = project.report()
    assert {each["task"]: (each["status"], each["score"]) for each in report["episodes"]} == {
        "good": ("completed", 50),
        "low": ("completed", 50),
        "silent": ("error", None),
        "wrecked": ("completed", 0),
        "slow": ("completed", 0),
        "imaged": ("error", None),
    }
    assert (report["models"]["m"]["score"], report["models"]["m"]["coverage"]) == (25, [4, 6])
    assert outcome.code == 1 and re.search(
        r"1 failed, 3 passed, (\d+ warnings?, )?2 errors", outcome.output
    )
    assert "below the floor of 60" in outcome.output and "needs an image" in outcome.output
    _, cases = junit_of(project.out / "junit.xml")
    assert [cases[f"{name}[m-r1]"][0] for name in ("good", "low", "silent")] == [
        "passed",
        "failure",
        "error",
    ]
    assert cases["silent[m-r1]"][1]["edgebench.score"] == "null"


def test_an_agent_that_fails_having_done_nothing_is_an_error_and_one_that_worked_is_not(project):
    project.add_task("idle")
    project.add_task("busy")
    project.write("tasks/busy/work/go", "")
    project.pytest(*as_agent("[ -e go ] && echo 40 >answer; echo oops; exit 9"))
    busy, idle = project.report()["episodes"]
    assert (busy["status"], busy["score"]) == ("completed", 40)
    assert idle["score"] is None and "code 9" in idle["error"] and "oops" in idle["error"]


def test_refusals_say_when_the_next_submission_is_allowed(project):
    project.add_task("capped", max_submissions=1)
    project.add_task("cooling")
    project.pytest(*as_agent(f"{submitting(10, 20)}; echo exit $?"), "--edgebench-cooldown=1h")
    capped, cooling = project.report()["episodes"]
    assert rounds_of(capped) == rounds_of(cooling) == [("agent-1", 10), ("final", 20)]
    assert "used all 1 submissions" in project.agent_log(capped)
    assert "The next is allowed in 3" in project.agent_log(cooling)
    assert project.agent_log(cooling).endswith("exit 1\n")


def test_feedback_levels_hide_what_they_should(project):
    result = {"score": 41.5, "summary": "HINT", "details": [{"name": "CASE7", "status": "FAILED"}]}
    command = f"echo LEAK; echo '{json.dumps(result)}'"
    project.add_task(judge={"parser": "structured_json", "eval_cmd": command})
    script = "for flags in --details '--json --details' --list; do edgebench-submit $flags; done"
    shown = {}
    for level in ("full", "score", "none"):
        project.out = project.path / level
        project.pytest(*as_agent(script), f"--edgebench-feedback={level}")
        shown[level] = {w for w in ("41.5", "HINT", "CASE7", "LEAK") if w in project.agent_log()}
    assert shown == {"full": {"41.5", "HINT", "CASE7"}, "score": {"41.5"}, "none": set()}


def test_hidden_evaluations_count_stay_hidden_and_skip_an_unchanged_workspace(project):
    project.add_task(submit_paths=["answer"])  # or an evaluation might see `new` as a change
    script = "echo 88 >new; mv new answer; sleep 4; echo 5 >new; mv new answer; edgebench-submit"
    project.pytest(*as_agent(f"{script}; edgebench-submit --list"), "--edgebench-eval-interval=0.5")
    episode = project.episode()
    assert episode["score"] == 88 and episode["best_round"].startswith("auto-")
    assert [score for _, score in rounds_of(episode)].count(88) == 1
    assert "88" not in project.agent_log() and "auto" not in project.agent_log()


def test_every_judge_is_fresh_and_its_own_files_win(project):
    command = "test ! -e /tmp/seen && touch /tmp/seen && grep -q own secret && test ! -e tests/x"
    project.add_task(judge={"eval_cmd": f'{command} && echo "TOTAL_SCORE $(cat answer)"'})
    forge = "mkdir tests; touch tests/x; echo forged >secret"
    project.pytest(*as_agent(f"{forge}; {submitting(10, 20)}"))
    assert rounds_of(project.episode()) == [("agent-1", 10), ("agent-2", 20), ("final", 20)]


def test_confirming_shows_a_lucky_draw(project):
    lucky = '[ "$EDGEBENCH_ROUND" = agent-1 ] && echo TOTAL_SCORE 90 || echo TOTAL_SCORE 40'
    project.add_task(judge={"eval_cmd": lucky})
    outcome = project.pytest(*as_agent("edgebench-submit"), "--edgebench-confirm=2")
    episode = project.episode()
    assert (episode["score"], episode["confirm_scores"], episode["confirm_mean"]) == (
        90,
        [40, 40],
        40,
    )
    assert "the judge is noisy" in outcome.output


def test_only_named_variables_reach_each_side(project):
    command = 'echo "key $JUDGE_KEY"; echo TOTAL_SCORE $((${#JUDGE_KEY} + ${FOR_AGENT:-0} + BONUS))'
    env = {"required": ["JUDGE_KEY"], "optional": {"BONUS": "30"}}
    project.add_task(judge={"eval_cmd": command, "env": env})
    project.env |= {"JUDGE_KEY": "0123456789", "UNNAMED": "host-only"}
    refused = project.pytest(*as_agent("env"))
    assert refused.code == 4 and "--edgebench-judge-env=JUDGE_KEY" in refused.output
    assert not project.out.exists()

    project.pytest(
        *as_agent("env"), "--edgebench-judge-env=JUDGE_KEY", "--edgebench-env=FOR_AGENT=7"
    )
    assert project.episode()["score"] == 40
    assert "FOR_AGENT=7" in project.agent_log() and "host-only" not in project.agent_log()
    files = [path for path in project.out.rglob("*") if path.is_file()]
    assert not [path for path in files if b"0123456789" in path.read_bytes()]


def test_an_agents_files_are_never_run_as_tests_on_the_host(project):
    project.add_task()
    project.write("tasks/echo/judge/test_hidden.py", "raise SystemExit('a judge file ran')")
    project.write("test_own.py", "def test_it(): pass")
    project.pytest(
        *as_agent("echo \"raise SystemExit('an agent file ran')\" | tee conftest.py >test_x.py")
    )
    assert list(project.out.rglob("conftest.py"))
    outcome = project.pytest()
    assert outcome.code == 0 and "collected 1 item" in outcome.output
