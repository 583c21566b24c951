"""The benchmark's processes, which are kept from one trial to the next. See worker.hpp."""

import contextlib
import os
import queue
import subprocess
import threading
from collections.abc import Sequence

from support import machine

PROGRAMS = machine.BUILD / "benchmarks"

#: Seconds for a process to start, which many do at once, and for any other command.
START_PATIENCE = 90.0
PATIENCE = 12.0


class Failure(Exception):
    """A trial has no result."""


class Worker:
    def __init__(self, command: Sequence[str], env: dict[str, str]) -> None:
        self.output: list[str] = []
        self._asked = ""
        self._replies: queue.SimpleQueue[str | None] = queue.SimpleQueue()
        self._popen = subprocess.Popen(
            command,
            env=env,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            errors="replace",
        )
        self.pid = self._popen.pid
        self._reader = threading.Thread(target=self._read, daemon=True)
        self._reader.start()

    def _read(self) -> None:
        assert self._popen.stdout
        with self._popen.stdout as lines:
            for line in lines:
                if line.startswith(("=\t", "=\n")):
                    self._replies.put(line.rstrip("\n"))
                else:
                    self.output.append(line.rstrip("\n"))
        self._replies.put(None)

    def tell(self, verb: str, **fields: object) -> None:
        assert self._popen.stdin
        self._asked = verb
        line = "\t".join([verb, *(f"{name}={value}" for name, value in fields.items())])
        with contextlib.suppress(BrokenPipeError):  # reply() says that it has ended.
            print(line, file=self._popen.stdin, flush=True)

    def reply(self, timeout: float = PATIENCE) -> dict[str, str]:
        try:
            line = self._replies.get(timeout=timeout)
        except queue.Empty:
            raise Failure(f"process {self.pid} hangs in {self._asked}") from None
        if line is None:
            raise Failure(f"process {self.pid} ended with {self._popen.wait()} in {self._asked}")
        return dict(field.split("=", 1) for field in line.split("\t")[1:])

    def ask(self, verb: str, **fields: object) -> dict[str, str]:
        self.tell(verb, **fields)
        return self.reply()

    def kill(self) -> None:
        self._popen.kill()

    def reap(self) -> None:
        assert self._popen.stdin
        with contextlib.suppress(BrokenPipeError):
            self._popen.stdin.close()
        with contextlib.suppress(subprocess.TimeoutExpired):
            self._popen.wait(PATIENCE)
            self._reader.join(1)


def ask_all(
    workers: Sequence[Worker], verb: str, timeout: float = PATIENCE, **fields: object
) -> list[dict[str, str]]:
    for worker in workers:
        worker.tell(verb, **fields)
    return [worker.reply(timeout) for worker in workers]


class Crew:
    """Processes of one program. The same ones serve each transport that the program drives."""

    def __init__(self, program: str, arguments: Sequence[str]) -> None:
        self._command = [str(PROGRAMS / program), *arguments]
        # With the tracer, cudaipcsink and cudaipcsrc would be ours.
        self._env = {name: value for name, value in os.environ.items() if name != "GST_TRACERS"}
        self.workers: list[Worker] = []

    def grow(self, count: int, env: dict[str, str] | None = None) -> None:
        new = [
            Worker(self._command, self._env | (env or {})) for _ in range(count - len(self.workers))
        ]
        self.workers += new
        ask_all(new, "describe", START_PATIENCE)

    def dismiss(self, count: int | None = None) -> str:
        """Ends the first `count`, or all, and gives the last of what they printed."""
        gone = self.workers[:count]
        del self.workers[:count]
        for worker in gone:
            worker.kill()
        for worker in gone:
            worker.reap()
        return "\n".join(f"  [{each.pid}] {line}" for each in gone for line in each.output[-8:])
