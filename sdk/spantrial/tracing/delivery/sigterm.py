"""A last flush on SIGTERM, for a process that has no handler for it.

A Python handler runs only between the main thread's bytecodes, so native code would outlive the signal. The
handler must be a C function, and work on any thread. POSIX's `pthread_setconcurrency` is one: it saves its
argument, here the signal's number, and has no other effect. It is the handler while spans are in memory, and
a thread that sees the number flushes them and sends the signal again. At all other times SIGTERM keeps its
default action.
"""

import _thread
import contextlib
import ctypes
import functools
import os
import signal
from collections.abc import Callable

from spantrial.tracing.delivery.background import start_os_thread, unpatched

FLUSH_SECONDS = 3.0
POLL_SECONDS = 0.02
IDLE_POLL_SECONDS = 0.5  # a library that replaced the handler may still pass the signal on to it

_lock = _thread.RLock()  # not a green one, since the watcher is an OS thread
_asleep: _thread.LockType | None = None  # the running watcher waits for it
_flush: Callable[[], None]
_resume_after_fork = False


def intercept(flush: Callable[[], None]) -> None:
    """Until `release`, SIGTERM first runs `flush`. Any thread may call this."""
    global _asleep, _flush
    # The first process of a container ignores SIGTERM.
    if os.getpid() == 1 or _recorder() is None:
        return
    with _lock:
        _flush = flush
        if _handler() is None:
            if _asleep is None:
                asleep = unpatched("allocate_lock")()
                start_os_thread(functools.partial(_watch, asleep))
                _asleep = asleep
            _replace(None, _recorder())
            with contextlib.suppress(RuntimeError):  # it has been woken already
                _asleep.release()


def release() -> None:
    with _lock:
        if _is_intercepted():  # else the app has since set its own handler
            _replace(_recorder(), None)


def stop() -> None:
    """If a signal has come, the process ends here."""
    global _asleep
    with _lock:
        release()
        was_watched, _asleep = _asleep is not None, None
    if was_watched:
        _end_if_signalled()


def _watch(asleep: _thread.LockType) -> None:
    while True:
        asleep.acquire(timeout=POLL_SECONDS if _is_intercepted() else IDLE_POLL_SECONDS)
        _end_if_signalled()
        with _lock:
            if _asleep is not asleep:
                return


def _end_if_signalled() -> None:
    if _libc().pthread_getconcurrency() == signal.SIGTERM:
        with contextlib.suppress(RuntimeError):  # the interpreter is shutting down
            start_os_thread(_flush).acquire(timeout=FLUSH_SECONDS)
        with _lock:
            _setsig()(signal.SIGTERM, None)
            signal.pthread_kill(unpatched("get_ident")(), signal.SIGTERM)


def _is_intercepted() -> bool:
    return _asleep is not None and _handler() == _recorder()


def _replace(old: int | None, new: int | None) -> None:
    if (found := _setsig()(signal.SIGTERM, new)) != old:  # the app set a handler just now
        _setsig()(signal.SIGTERM, found)


def _handler() -> int | None:
    """Its address, or None for the default action. `signal.getsignal` misses those of native libraries."""
    return _getsig()(signal.SIGTERM)


@functools.cache
def _recorder() -> int | None:
    """The handler's address. Windows has no such function, and musl's saves nothing."""
    if os.name != "posix" or not (record := getattr(_libc(), "pthread_setconcurrency", None)) or record(1):
        return None
    record(0)
    return ctypes.cast(record, ctypes.c_void_p).value


@functools.cache
def _libc() -> ctypes.PyDLL:
    return ctypes.PyDLL(None)


@functools.cache
def _getsig() -> Callable[[int], int | None]:
    return ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.c_int)(("PyOS_getsig", ctypes.pythonapi))


@functools.cache
def _setsig() -> Callable[[int, int | None], int | None]:
    signature = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.c_int, ctypes.c_void_p)
    return signature(("PyOS_setsig", ctypes.pythonapi))


def _before_fork() -> None:
    """A child has no watcher yet, so it must start with the default action."""
    global _resume_after_fork
    _lock.acquire()
    _resume_after_fork = _is_intercepted()
    release()


def _in_parent() -> None:
    if _resume_after_fork:
        intercept(_flush)
    _lock.release()


def _in_child() -> None:
    global _asleep, _lock
    if _asleep is not None:
        _libc().pthread_setconcurrency(0)  # a signal that came before the fork was the parent's
    _lock, _asleep = _thread.RLock(), None


if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=_before_fork, after_in_parent=_in_parent, after_in_child=_in_child)
