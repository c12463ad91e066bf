"""A last flush on SIGTERM, for a process that has no handler for it.

A Python handler runs only between the main thread's bytecodes, so native code would outlive the signal.
`faulthandler` has a C handler that writes to a file. While spans are in memory, it writes to a pipe, whose
reader flushes them and sends the signal again. At all other times SIGTERM keeps its default action.
"""

import _thread
import contextlib
import ctypes
import faulthandler
import functools
import os
import signal
from collections.abc import Callable

from spantrial.tracing.delivery.background import start_os_thread, unpatched

FLUSH_SECONDS = 3.0

_lock = _thread.RLock()  # not a green one, since the reader is an OS thread
_ours: int | None = None  # the address of the C handler, while it is installed
_address: int | None = None  # of the C handler
_pipe: tuple[int, int] | None = None
_reading: _thread.LockType | None = None  # held while the pipe's reader runs
_flush: Callable[[], None]
_resume_after_fork = False


def intercept(flush: Callable[[], None]) -> None:
    """Until `release`, SIGTERM first runs `flush`. Any thread may call this."""
    global _address, _flush, _ours
    # The first process of a container ignores SIGTERM.
    if not hasattr(faulthandler, "register") or os.getpid() == 1:
        return
    with _lock:
        _flush = flush
        if _handler() is None:
            if not _pipe:
                faulthandler.unregister(signal.SIGTERM)  # it may think that its handler is still in place
                faulthandler.register(signal.SIGTERM, _start_reader()[1], all_threads=False)
                _address = _handler()
            _setsig()(signal.SIGTERM, _address)
            _ours = _address


def release() -> None:
    global _ours
    with _lock:
        if _ours and _handler() == _ours:  # else the app has since set its own
            # Unregistering would make a handler that has just been entered drop its signal.
            _setsig()(signal.SIGTERM, None)
            _ours = None


def stop() -> None:
    """If a signal has come, the process ends here."""
    global _pipe
    with _lock:
        release()
        if _pipe and _handler() is None:
            faulthandler.unregister(signal.SIGTERM)
        pipe, reading, _pipe = _pipe, _reading, None
    if pipe and reading:
        os.write(pipe[1], b"\0")
        reading.acquire()
        for end in pipe:
            os.close(end)


def _handler() -> int | None:
    """Its address, or None for the default action. `signal.getsignal` misses those of native libraries."""
    return _getsig()(signal.SIGTERM)


@functools.cache
def _getsig() -> Callable[[int], int | None]:
    return ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.c_int)(("PyOS_getsig", ctypes.pythonapi))


@functools.cache
def _setsig() -> Callable[[int, int | None], int | None]:
    signature = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.c_int, ctypes.c_void_p)
    return signature(("PyOS_setsig", ctypes.pythonapi))


def _start_reader() -> tuple[int, int]:
    global _pipe, _reading
    pipe = os.pipe()
    os.set_blocking(pipe[1], False)
    _reading = start_os_thread(functools.partial(_read, pipe[0]))
    _pipe = pipe
    return pipe


def _read(pipe: int) -> None:
    import posix  # eventlet replaces `os.read`

    while (written := posix.read(pipe, 1 << 16)).strip(b"\0"):
        with contextlib.suppress(RuntimeError):  # the interpreter is shutting down
            start_os_thread(_flush).acquire(timeout=FLUSH_SECONDS)
        with _lock:
            release()
            signal.pthread_kill(unpatched("get_ident")(), signal.SIGTERM)
        if written.endswith(b"\0"):
            return


def _before_fork() -> None:
    """A child that inherited the handler would write to its parent's pipe, and so end the parent."""
    global _resume_after_fork
    _lock.acquire()
    _resume_after_fork = bool(_ours)
    release()


def _in_parent() -> None:
    if _resume_after_fork:
        intercept(_flush)
    _lock.release()


def _in_child() -> None:
    global _lock, _pipe
    for end in _pipe or ():
        os.close(end)
    _lock, _pipe = _thread.RLock(), None


if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=_before_fork, after_in_parent=_in_parent, after_in_child=_in_child)
