"""What every back end must do. In containers, the image has no Python."""

import dataclasses
import hashlib
import random
import threading

import pytest

from pytest_edgebench.errors import SandboxError
from pytest_edgebench.sandboxes.command import Command, call, stream
from pytest_edgebench.sandboxes.tunnel import Tunnel
from tests.support.project import wait_for
from tests.support.sandboxes import BACKENDS, make_backend, make_spec


@pytest.fixture(scope="module", params=BACKENDS)
def kind(request):
    return request.param


@pytest.fixture(scope="module")
def backend(kind, request):
    return make_backend(kind, request)


@pytest.fixture(scope="module")
def spec(backend, tmp_path_factory):
    bundle = tmp_path_factory.mktemp("bundle")
    (bundle / "tool").write_text("#!/bin/sh\necho from the bundle\n")
    (bundle / "tool").chmod(0o755)
    spec = make_spec(tmp_path_factory.mktemp("run"), bundle=bundle, cpus=0.5, memory=2**28)
    backend.prepare(spec.task, print)
    yield spec
    backend.reap(spec.run_id)


@pytest.fixture(scope="module")
def sandbox(backend, spec):
    sandbox = backend.create(spec)
    sh(sandbox, f"mkdir -p {sandbox.cwd} {sandbox.harness_dir}")
    yield sandbox
    sandbox.remove()


def sh(sandbox, script, **options):
    return call(sandbox, script, purpose="run the test's script", **options)


def run(sandbox, script, timeout=None, env=None):
    output = []
    command = Command(sandbox, script, env=env or {}, user=None)
    return command.finish(output.append, timeout), b"".join(output).decode()


def test_output_is_merged_and_the_exit_code_is_kept(sandbox):
    assert run(sandbox, "echo out; echo err >/dev/stderr; exit 7") == (7, "out\nerr\n")


def test_a_failed_script_of_ours_is_an_error_with_its_words(sandbox):
    with pytest.raises(SandboxError, match=r"exit code 3.*no luck"):
        sh(sandbox, "echo no luck; exit 3")


def test_variables_arrive_verbatim_and_on_no_command_line(sandbox):
    value = 'it\'s "$(one)"\n`two` 三 s3cr3t'
    script = 'printf %s "$VALUE"; cat /proc/$$/cmdline /proc/$PPID/cmdline 2>&1 | grep -ac s3cr3t'
    assert run(sandbox, script, env={"VALUE": value})[1] == f"{value}0\n"


def test_the_hosts_variables_stay_outside(sandbox, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "sk-host")
    sandbox.kill_processes()
    assert "sk-host" not in sh(sandbox, "env")


def test_binary_data_makes_the_round_trip(sandbox):
    data = random.Random(0).randbytes(3_000_000)
    sh(sandbox, f"cat >{sandbox.cwd}/blob", stdin=[data])
    assert b"".join(stream(sandbox, f"cat {sandbox.cwd}/blob", purpose="read")) == data


def test_a_script_may_end_on_a_here_documents_terminator(sandbox):
    assert run(sandbox, "cat <<'END'\n$x\nEND") == (0, "$x\n")


def test_a_background_child_does_not_hold_a_command_open(sandbox):
    assert run(sandbox, "sleep 600 & echo done", timeout=120) == (0, "done\n")


def test_a_timeout_kills_the_command_and_keeps_its_output(sandbox):
    output = []
    command = Command(sandbox, "echo started; sleep 600", env={}, user=None)
    assert command.finish(output.append, timeout=2) == 137
    assert command.timed_out and b"".join(output) == b"started\n"


def test_closing_a_process_wakes_its_reader(sandbox):
    process = sandbox.spawn("sleep 600")
    threading.Timer(0.2, process.close).start()
    assert process.read() == b""


def test_killing_reaches_detached_children_and_keeps_the_files(sandbox):
    pulse = f"{sandbox.cwd}/pulse"
    loop = f"trap '' TERM; while :; do echo >>{pulse}; sleep 0.02; done"
    run(
        sandbox,
        f'(setsid bash -c "{loop}" &>/dev/null &); until [ -s {pulse} ]; do sleep 0.02; done',
    )
    sandbox.kill_processes()
    before, after = sh(sandbox, f"wc -c <{pulse}; sleep 0.4; wc -c <{pulse}").split()
    assert before == after != "0"
    assert sandbox.state() == "running" and not sandbox.lapsed()


def test_the_bundle_runs_and_is_read_only(sandbox, kind):
    assert sh(sandbox, f"{sandbox.harness_dir}/bundle/tool") == "from the bundle\n"
    if kind != "plain":
        assert run(sandbox, f"touch {sandbox.harness_dir}/bundle/new")[0] != 0


def test_it_sees_neither_the_hosts_files_nor_a_network(sandbox, kind, spec):
    if kind == "plain":
        assert sandbox.cwd.startswith(sandbox.handle)
        return
    assert run(sandbox, f"test -e {__file__} || test -e {spec.run_path}")[0] == 1
    if kind != "kubernetes":  # there a NetworkPolicy does it
        assert sh(sandbox, "tail -n +2 /proc/net/route") == ""


def test_localhost_has_its_name_without_a_network(sandbox):
    assert "localhost" in run(sandbox, "getent hosts 127.0.0.1")[1]


def test_limits_are_set_in_containers(sandbox, kind):
    if kind in ("plain", "bubblewrap"):
        assert not sandbox.lapsed()
        return
    script = """cd /sys/fs/cgroup
    cat memory.max cpu.max 2>/dev/null || cat memory/memory.limit_in_bytes cpu/cpu.cfs_quota_us"""
    assert sh(sandbox, script).split()[:2] == [str(2**28), "50000"]


def answer_with_digest(connection):
    with connection, connection.makefile("rb") as stream:
        size = stream.readline().strip()
        if size == b"stall":
            threading.Event().wait(20)
        elif size:
            connection.sendall(hashlib.sha256(stream.read(int(size))).hexdigest().encode())


def test_the_tunnel_carries_requests_past_a_stalled_one_and_comes_back(sandbox):
    tunnel = Tunnel(sandbox, answer_with_digest)
    try:
        address = f"/dev/tcp/127.0.0.1/{tunnel.port()}"
        run(sandbox, f"{{ echo stall; head -c 50000000 /dev/zero; }} 2>&- >{address} &")
        ask = f"exec 3<>{address} && echo 5000000 >&3 && head -c 5000000 /dev/zero >&3 && cat <&3"
        expected = (0, hashlib.sha256(bytes(5_000_000)).hexdigest())
        assert run(sandbox, ask, timeout=15) == expected
        tunnel._process.close()
        wait_for(lambda: run(sandbox, ask, timeout=15) == expected)
    finally:
        tunnel.close()


def test_a_parked_sandbox_is_found_again_until_it_is_reaped(backend, spec, sandbox):
    other = dataclasses.replace(spec, episode="two")
    first = backend.create(other)
    sh(first, f"mkdir -p {first.cwd} && echo kept >{first.cwd}/note")
    first.park()
    assert backend.runs()[spec.run_id] == spec.run_path
    assert backend.reap(spec.run_id, "two", keep=frozenset({first.handle})) == 0

    again = backend.reattach(other, first.handle)
    assert sh(again, f"cat {again.cwd}/note") == "kept\n"
    again.park()
    assert backend.reap(spec.run_id, "two") == 1
    assert backend.reattach(other, first.handle) is None
    assert sandbox.state() == "running"


def test_a_removed_sandbox_is_gone(backend, spec):
    sandbox = backend.create(dataclasses.replace(spec, role="judge", bundle=None))
    sandbox.remove()
    sandbox.remove()
    assert sandbox.state() == "gone"
    with pytest.raises(SandboxError):
        sh(sandbox, "true")
