"""Worker processes: functions are called in them, and one that dies costs only the call in hand.

`multiprocessing` would run the caller's main script again in each, or fork a process that has threads.
"""

import copyreg
import inspect
import os
import pickle
import signal
import subprocess
import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import IO, Any

import pyarrow as pa

from spantrial_evalrules.arrow import defer_pandas

PIPE_BYTES = 1 << 20  # the most that Linux gives by default; a request then passes in a step or two
IDLE_SECONDS = 120.0
_ONE_CORE = {"OPENBLAS_NUM_THREADS": "1"}  # each core has a worker, and NumPy's idle threads spin
_ITEM, _ASK, _RESULT, _ERROR = range(4)


class ProcessDied(Exception):
    def __init__(self, code: int) -> None:
        names = {-number: number.name for number in signal.Signals}
        super().__init__(f"killed by {names[code]}" if code in names else f"exit code {code}")


class WorkerProcess:
    """Takes one call at a time. It ends when this process does, even in the middle of a call."""

    def __init__(self, set_up: Callable[[], object]) -> None:
        theirs, ours = os.pipe()
        self._lifeline = os.fdopen(ours, "wb")
        with os.fdopen(theirs, "rb"):
            self._process = subprocess.Popen(
                [sys.executable, "-P", "-c", f"from {__name__} import serve_calls; serve_calls({theirs})"],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                pass_fds=[theirs] if sys.platform == "linux" else [],
                env={**_ONE_CORE, **os.environ, "PYTHONPATH": os.pathsep.join(map(os.fspath, sys.path))},
                pipesize=PIPE_BYTES,
            )
        self.idle_since = time.monotonic()
        try:
            self.call(set_up)
        except BaseException:
            self.close()
            raise

    @property
    def is_alive(self) -> bool:
        return self._process.poll() is None

    def call(self, function: Callable[..., Any], *arguments: object) -> Any:
        [result] = self.stream(function, *arguments)
        return result

    def stream(
        self, function: Callable[..., Any], *arguments: object, answer: Callable[[], object] = lambda: None
    ) -> Iterator[Any]:
        """What `function` yields there, or the one thing that it returns. `answer` serves `ask_caller`."""
        assert self._process.stdout
        self._send((function, arguments))
        while True:
            try:
                kind, value = pickle.load(self._process.stdout)
            except (EOFError, pickle.UnpicklingError):
                raise ProcessDied(self._process.wait()) from None
            if kind == _ERROR:
                raise value
            if kind == _ASK:
                self._send(answer())
            elif kind == _ITEM:
                yield value
            else:
                yield from value
                return

    def kill(self) -> None:
        """From any thread."""
        self._process.kill()
        self._process.wait()

    def close(self) -> None:
        self.kill()
        with suppress(OSError), self._lifeline, self._process:  # which closes the pipes
            pass

    def _send(self, message: object) -> None:
        assert self._process.stdin
        with suppress(OSError):  # it has died, which the next read finds
            _write(self._process.stdin, message)


class ProcessPool:
    """Starts up to `size` processes as they are needed. Each first calls `set_up`."""

    def __init__(self, size: int, set_up: Callable[[], object]) -> None:
        self.size, self._set_up = size, set_up
        self._idle: list[WorkerProcess] = []
        self._leased = 0
        self._closed = False
        self._changed = threading.Condition()

    @property
    def has_idle(self) -> bool:
        return bool(self._idle)

    def wait_for_room(self, seconds: float) -> bool:
        """Whether a lease would now be within the pool's size."""
        with self._changed:
            return self._changed.wait_for(lambda: self._leased < self.size, seconds)

    @contextmanager
    def lease(self) -> Iterator[WorkerProcess]:
        """It does not wait: past the pool's size, a process is started and not kept."""
        with self._changed:
            self._leased += 1
            process = self._idle.pop() if self._idle else None
        try:
            if process and not process.is_alive:
                process.close()
                process = None
            process = process or WorkerProcess(self._set_up)
            yield process
        finally:
            self._take_back(process)

    @contextmanager
    def lease_idle(self) -> Iterator[WorkerProcess | None]:
        """None if no process is ready at once."""
        with self._changed:
            process = self._idle.pop() if self._idle else None
            self._leased += process is not None
        try:
            yield process
        finally:
            if process:
                self._take_back(process)

    def warm_up(self) -> None:
        """Start, in the background, the processes that there is room for. A failure shows at a `lease`."""

        def start() -> None:
            process = None
            with suppress(Exception):
                process = WorkerProcess(self._set_up)
            self._take_back(process)

        with self._changed:
            for _ in range(self.size - self._leased - len(self._idle)):
                self._leased += 1
                threading.Thread(target=start, daemon=True).start()

    def end_idle(self, seconds: float = IDLE_SECONDS) -> None:
        with self._changed:
            while self._idle and time.monotonic() - self._idle[0].idle_since >= seconds:
                self._idle.pop(0).close()

    def close(self) -> None:
        self._closed = True
        self.end_idle(0)

    def _take_back(self, process: WorkerProcess | None) -> None:
        with self._changed:
            self._leased -= 1
            has_room = not self._closed and self._leased + len(self._idle) < self.size
            if process and process.is_alive and has_room:
                process.idle_since = time.monotonic()
                self._idle.append(process)
            elif process:
                process.close()
            self._changed.notify()


# The rest runs in a worker.

_pipes: dict[str, IO[bytes]] = {}
_writing = threading.Lock()


def serve_calls(lifeline: int) -> None:
    _end_with(lifeline)
    for number in (
        signal.SIGINT,
        signal.SIGTERM,
    ):  # sent to the whole group; the caller finishes its work first
        signal.signal(number, signal.SIG_IGN)
    _pipes.update(calls=os.fdopen(os.dup(0), "rb"), replies=os.fdopen(os.dup(1), "wb"))
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)  # users' code may read, and print
    os.dup2(2, 1)
    sys.stdout = sys.stderr
    defer_pandas()
    while True:
        function, arguments = _receive()
        try:
            result = function(*arguments)
            if inspect.isgenerator(result):
                for item in result:
                    _reply(_ITEM, item)
                _reply(_RESULT, [])
            else:
                _reply(_RESULT, [result])
        except Exception as error:
            _reply(_ERROR, error)
        result = arguments = None


def _end_with(pipe: int) -> None:
    """When its other end closes, Linux ends us with SIGIO. A thread could not, beside a runaway pattern."""
    if sys.platform != "linux":
        return
    import fcntl

    os.set_inheritable(pipe, False)
    signal.signal(signal.SIGIO, signal.SIG_DFL)
    fcntl.fcntl(pipe, fcntl.F_SETOWN, os.getpid())
    fcntl.fcntl(pipe, fcntl.F_SETFL, os.O_ASYNC)


def ask_caller() -> Any:
    """Within a call: what the caller's `answer` returns."""
    _reply(_ASK, None)
    return _receive()


def _receive() -> Any:
    try:
        return pickle.load(_pipes["calls"])
    except (EOFError, pickle.UnpicklingError):
        os._exit(0)


def _reply(kind: int, value: object) -> None:
    try:
        with _writing:
            _write(_pipes["replies"], (kind, value))
    except BrokenPipeError:
        os._exit(0)


def _write(pipe: IO[bytes], message: object) -> None:
    pickler = pickle.Pickler(pipe, pickle.HIGHEST_PROTOCOL)  # which writes large values without a copy
    pickler.dispatch_table = copyreg.dispatch_table | {pa.Table: _as_stream}
    pickler.dump(message)
    pipe.flush()


def _as_stream(table: pa.Table) -> tuple[Any, ...]:
    """A table pickles itself column by column, in Python, which takes ten times as long."""
    size = pa.MockOutputStream()
    with pa.ipc.new_stream(size, table.schema) as writer:
        writer.write_table(table)
    stream = pa.allocate_buffer(size.size())
    with pa.ipc.new_stream(pa.FixedSizeBufferWriter(stream), table.schema) as writer:
        writer.write_table(table)
    return _from_stream, (pickle.PickleBuffer(memoryview(stream).toreadonly()),)


def _from_stream(stream: bytes) -> pa.Table:
    return pa.ipc.open_stream(stream).read_all()
