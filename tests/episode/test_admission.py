import threading
import time

import pytest

from pytest_edgebench.episode import admission


@pytest.fixture(autouse=True)
def one_turn_of_our_own(monkeypatch, tmp_path):
    monkeypatch.setattr("os.cpu_count", lambda: 2)
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path))


def start_another():
    started = threading.Event()

    def start():
        with admission.turn_to_start():
            started.set()

    threading.Thread(target=start).start()
    return started


def test_an_episode_waits_for_its_turn(monkeypatch):
    monkeypatch.setattr(admission, "_PATIENCE_S", 60)
    with admission.turn_to_start():
        started = start_another()
        time.sleep(0.2)
        assert not started.is_set()
    assert started.wait(30)


def test_a_set_up_that_hangs_holds_up_no_other(monkeypatch):
    monkeypatch.setattr(admission, "_PATIENCE_S", 0.05)
    with admission.turn_to_start():
        assert start_another().wait(30)
