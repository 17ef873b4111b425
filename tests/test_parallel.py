import subprocess
import sys
import threading
import time

import pytest

from cbir import parallel
from cbir.parallel import stream, taking_turns, worker_count

# Python handles a signal on entering a function or returning from a built-in one. This sends Ctrl-C at each in turn.
INTERRUPT_EVERYWHERE = """
import itertools, signal, sys, threading, time
from cbir.parallel import stream

signal.signal(signal.SIGINT, signal.default_int_handler)
stopped = 0
for target in itertools.count():
    steps = itertools.count()

    def count_down(frame, event, argument):
        if event in ("call", "c_return") and next(steps) == target:
            signal.raise_signal(signal.SIGINT)

    try:
        sys.setprofile(count_down)
        list(stream(time.sleep, [0.001] * 4, 2))
        sys.setprofile(None)
    except KeyboardInterrupt:
        stopped += 1
    assert signal.getsignal(signal.SIGINT) is signal.default_int_handler
    if next(steps) <= target:
        break
print(stopped, target)
"""


def test_results_keep_their_order_whichever_finishes_first():
    def slowly(number):
        time.sleep(0.002 * (number % 3))
        return number**2

    assert list(stream(slowly, range(30), 3)) == [number**2 for number in range(30)]


def test_a_failure_reaches_the_caller_and_stops_the_reading():
    numbers, threads = iter(range(1000)), set(threading.enumerate())
    with pytest.raises(ZeroDivisionError):
        list(stream(lambda number: 1 / (number - 5), numbers, 2))
    assert next(numbers) < 20
    assert set(threading.enumerate()) <= threads


def test_work_can_stream_work_of_its_own():
    assert list(stream(lambda count: sum(stream(abs, range(count), 2)), [3, 5], 2)) == [3, 10]


def test_ctrl_c_at_any_moment_stops_the_work_without_a_deadlock():
    output = subprocess.check_output([sys.executable, "-c", INTERRUPT_EVERYWHERE], text=True, timeout=60)
    stopped, moments = map(int, output.split())
    assert moments > 100
    assert stopped > 0.9 * moments  # Python itself drops an exception in a weak reference's callback


def test_no_more_threads_take_their_turn_at_once_than_there_are_cores(monkeypatch):
    monkeypatch.setattr(parallel, "_MAX_WAIT_SECONDS", 60)
    inside = []

    def company(_):
        with taking_turns():
            inside.append(None)
            time.sleep(0.01)
            count = len(inside)
            inside.pop()
        return count

    cores = worker_count(None)
    assert max(stream(company, range(8 * cores), 4 * cores)) <= cores


def test_threads_that_wait_for_each_other_all_get_their_turn(monkeypatch):
    monkeypatch.setattr(parallel, "_MAX_WAIT_SECONDS", 0.01)
    barrier = threading.Barrier(count := worker_count(None) + 2, timeout=60)
    assert sorted(stream(taking_turns()(lambda _: barrier.wait()), range(count), count)) == list(range(count))
