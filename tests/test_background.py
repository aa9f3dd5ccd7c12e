import os
import sys
import threading
from concurrent.futures import ThreadPoolExecutor, wait

import pytest

from boxwright import background
from boxwright.background import give_way, lower_priority, part_in_hand, quick_thread_switches


def test_background_work_waits_until_the_last_part_is_done(monkeypatch):
    monkeypatch.setattr(background, "_PATIENCE_SECONDS", 60)
    with ThreadPoolExecutor(1) as pool:
        with part_in_hand():
            with part_in_hand():
                step = pool.submit(give_way)
            assert not wait([step], 0.05).done
        step.result(30)


def test_a_line_that_never_pauses_still_gives_background_work_a_turn(monkeypatch):
    monkeypatch.setattr(background, "_TURN_SECONDS", 60)
    with ThreadPoolExecutor(1) as pool, part_in_hand():
        steps = pool.submit(lambda: sum(background.giving_way(range(1000))))
        assert steps.result(30) == sum(range(1000))


def test_a_part_that_hangs_is_not_waited_for(monkeypatch):
    monkeypatch.setattr(background, "_PATIENCE_SECONDS", 60)
    monkeypatch.setattr(background, "_HUNG_SECONDS", 0)
    with ThreadPoolExecutor(1) as pool, part_in_hand():
        pool.submit(give_way).result(30)


def test_a_thread_does_not_wait_for_its_own_part(monkeypatch):
    monkeypatch.setattr(background, "_PATIENCE_SECONDS", 60)
    with ThreadPoolExecutor(1) as pool:
        pool.submit(part_in_hand()(give_way)).result(30)


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux tells a thread's niceness")
def test_a_lower_priority_is_the_threads_own():
    def niceness():
        return os.getpriority(os.PRIO_PROCESS, threading.get_native_id())

    usual = niceness()
    with ThreadPoolExecutor(1, initializer=lower_priority) as pool:
        assert pool.submit(niceness).result() == min(usual + 10, 19)
    assert niceness() == usual


def test_the_switch_interval_is_put_back():
    before = sys.getswitchinterval()
    with quick_thread_switches():
        assert sys.getswitchinterval() < 0.001
    assert sys.getswitchinterval() == pytest.approx(before, abs=2e-6)
