"""Background threads that also work under gevent and eventlet, whenever those patch the process.

A green thread that blocks on a real lock or queue stops every request. So a thread waits only on a lock that
was made together with it, and is of its own sort. Others that wait for the thread poll.
"""

import _thread
import contextlib
import sys
import threading
import time
from collections.abc import Callable
from types import BuiltinFunctionType
from typing import Any


class Worker:
    """Runs `work` when woken, and else after the seconds that it last returned, until it returns None."""

    def __init__(self, work: Callable[[], float | None], seconds: float) -> None:
        self._asleep = threading.Lock()
        self._asleep.acquire()
        threading.Thread(target=self._run, args=[work, seconds], name="spantrial", daemon=True).start()

    def wake(self) -> None:
        with contextlib.suppress(RuntimeError):  # it has been woken already
            self._asleep.release()

    def _run(self, work: Callable[[], float | None], seconds: float | None) -> None:
        while seconds is not None:
            self._asleep.acquire(timeout=seconds)
            seconds = work()


def is_green() -> bool:
    return type(_thread.start_new_thread) is not BuiltinFunctionType


def unpatched(name: str) -> Any:
    """That function of `_thread`, as it was before gevent or eventlet replaced it."""
    if type(function := getattr(_thread, name)) is BuiltinFunctionType:
        return function
    if (gevent := sys.modules.get("gevent.monkey")) and gevent.is_module_patched("_thread"):
        return gevent.get_original("_thread", name)
    eventlet = sys.modules.get("eventlet.patcher")
    return getattr(eventlet.original("_thread"), name) if eventlet else function


def start_os_thread(work: Callable[[], object]) -> _thread.LockType:
    """It runs even while a green thread never yields. The lock is released when it ends."""
    running: _thread.LockType = unpatched("allocate_lock")()
    running.acquire()

    def run() -> None:
        try:
            work()
        finally:
            running.release()

    unpatched("start_new_thread")(run, ())
    return running


def wait_until(done: Callable[[], bool], seconds_left: Callable[[], float]) -> bool:
    pause = 0.0005
    while not done():
        if seconds_left() <= 0:
            return False
        time.sleep(pause)
        pause = min(pause * 1.2, 0.02)
    return True


def run_for(work: Callable[[], object], seconds: float) -> None:
    """In a thread of its own, because the caller may have interrupted code that holds a lock it needs."""
    with contextlib.suppress(RuntimeError):  # the interpreter is shutting down
        thread, deadline = (
            threading.Thread(target=work, name="spantrial", daemon=True),
            time.monotonic() + seconds,
        )
        thread.start()
        wait_until(lambda: not thread.is_alive(), lambda: deadline - time.monotonic())
