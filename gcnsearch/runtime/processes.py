"""Worker processes.

A worker is a fresh interpreter that exchanges pickled messages over its standard input and output. Unlike a
`multiprocessing` child, it does not import the user's script again.
"""

import ctypes
import os
import pickle
import queue
import signal
import subprocess
import sys
import threading
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from typing import IO, Any

from gcnsearch.runtime.allocator import retain_freed_memory

_PR_SET_PDEATHSIG = 1

Send = Callable[[Any], None]
Receive = Callable[[], Any]
Inbox = queue.Queue[tuple["Worker", Any]]


class Worker:
    """Runs `function(receive, send, *arguments)` in a child process, which exits when this process does.

    Each message that it sends arrives in `inbox` as (worker, message). (worker, None) signals its exit.
    """

    def __init__(self, inbox: Inbox, function: Callable[..., None], *arguments: Any) -> None:
        self._process = subprocess.Popen(
            [sys.executable, "-P", "-m", __name__],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            env=os.environ | {"PYTHONPATH": format_python_path()},
            start_new_session=True,  # Ctrl-C reaches only the driver, which terminates its workers
        )
        threading.Thread(target=self._forward_messages, args=(inbox,), daemon=True).start()
        self.send((function, arguments))

    def send(self, message: Any) -> None:
        assert self._process.stdin
        # Pickled twice, so that the worker's reader thread drains the pipe without importing any module.
        payload = pickle.dumps(message)
        with suppress(OSError, ValueError):  # the worker has exited, which the inbox reports
            _write_message(self._process.stdin, payload)

    def kill(self) -> None:
        """Kill the process, and wait for it to exit."""
        self._process.kill()
        assert self._process.stdin
        with suppress(OSError):
            self._process.stdin.close()
        self._process.wait()

    def describe_exit(self) -> str:
        """Wait for the process to exit, and return the cause, such as "exited with code 1"."""
        exit_code = self._process.wait()
        if exit_code >= 0:
            return f"exited with code {exit_code}"
        signal_name = signal.Signals(-exit_code).name
        if signal_name == "SIGKILL":
            return "was killed by SIGKILL, perhaps for lack of memory"
        return f"was killed by {signal_name}"

    def _forward_messages(self, inbox: Inbox) -> None:
        assert self._process.stdout
        with self._process.stdout as pipe, suppress(EOFError, pickle.UnpicklingError):
            while True:
                inbox.put((self, pickle.load(pipe)))
        inbox.put((self, None))


def format_python_path() -> str:
    """Return the PYTHONPATH value that gives a child process the same `sys.path` as this one."""
    return os.pathsep.join(filter(None, sys.path))


@contextmanager
def use_environment(variables: Mapping[str, str]) -> Iterator[None]:
    """Set environment variables for this process and the children that it starts. Restore them on exit."""
    previous_values = {name: os.environ.get(name) for name in variables}
    os.environ.update(variables)
    try:
        yield
    finally:
        for name, value in previous_values.items():
            if value is None:
                del os.environ[name]
            else:
                os.environ[name] = value


def _write_message(pipe: IO[bytes], message: Any) -> None:
    pipe.write(pickle.dumps(message))
    pipe.flush()


def _run_worker_process() -> None:
    # The reader thread also exits with the parent, but it cannot run while a hung call holds the GIL.
    if sys.platform == "linux":
        ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, signal.SIGKILL)
    retain_freed_memory()
    input_pipe = os.fdopen(os.dup(0), "rb")
    output_pipe = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)  # redirect stdout to stderr, so that a plugin that prints cannot corrupt the pipe
    payloads: queue.Queue[bytes] = queue.Queue()

    def read_payloads() -> None:
        with suppress(EOFError, pickle.UnpicklingError):
            while True:
                payloads.put(pickle.load(input_pipe))
        os._exit(0)

    def receive() -> Any:
        return pickle.loads(payloads.get())

    def send(message: Any) -> None:
        _write_message(output_pipe, message)

    threading.Thread(target=read_payloads, daemon=True).start()
    function, arguments = receive()
    function(receive, send, *arguments)


if __name__ == "__main__":
    _run_worker_process()
