"""Child processes that are watched, and never left behind."""

import contextlib
import signal
import subprocess
import threading
import time
from collections.abc import Callable, Sequence
from pathlib import Path

#: Seconds. Long enough that only a hang reaches it.
PATIENCE = 60.0


def wait_until[T](condition: Callable[[], T], what: str, timeout: float = PATIENCE) -> T:
    deadline = time.monotonic() + timeout
    while not (result := condition()):
        if time.monotonic() > deadline:
            raise TimeoutError(f"gave up waiting for {what}")
        time.sleep(0.002)
    return result


def thread_names(pid: int) -> list[str]:
    names = []
    for task in Path(f"/proc/{pid}/task").iterdir():
        with contextlib.suppress(FileNotFoundError, ProcessLookupError):  # It has just ended.
            names.append((task / "comm").read_text().strip())
    return names


def ring_descriptors(pid: int) -> int:
    """Its sockets, and the memory that describes its rings."""
    count = 0
    for link in Path(f"/proc/{pid}/fd").iterdir():
        with contextlib.suppress(FileNotFoundError):  # It has just been closed.
            count += str(link.readlink()).startswith(("socket:", "/memfd:cudaring-ring"))
    return count


class Process:
    """A child whose output, standard error included, is collected line by line."""

    def __init__(self, command: Sequence[str | Path], env: dict[str, str]) -> None:
        self.command = [str(word) for word in command]
        self.lines: list[str] = []
        self.popen = subprocess.Popen(
            self.command,
            # On the unbuffered stderr itself, GStreamer's log lines come in pieces, which other
            # output can get between.
            env={"GST_DEBUG_FILE": "/dev/stderr"} | env,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            errors="replace",
        )
        self._reader = threading.Thread(target=self._read, daemon=True)
        self._reader.start()

    def _read(self) -> None:
        assert self.popen.stdout
        for line in self.popen.stdout:
            self.lines.append(line.rstrip("\n"))

    @property
    def output(self) -> str:
        return "\n".join(self.lines)

    @property
    def ended(self) -> bool:
        """Whether `lines` is complete."""
        return not self._reader.is_alive()

    def wait_for(self, text: str, count: int = 1, timeout: float = PATIENCE) -> str:
        """The `count`th line with `text` in it."""

        def found() -> str:
            ended = self.ended
            matches = [line for line in self.lines if text in line]
            if len(matches) >= count:
                return matches[count - 1]
            assert not ended, f"it ended without printing {text!r}:\n{self.output}"
            return ""

        return wait_until(found, f"{text!r} from {self.command}", timeout)

    def wait(self, timeout: float = PATIENCE) -> int:
        """Its exit status."""
        status = self.popen.wait(timeout)
        self._reader.join(timeout)
        return status

    def succeeds(self, timeout: float = PATIENCE) -> str:
        """Its output, once it has exited with 0."""
        assert self.wait(timeout) == 0, f"exit status {self.popen.returncode}:\n{self.output}"
        return self.output

    def fails(self, timeout: float = PATIENCE) -> str:
        """Its output, once it has exited with an error and not crashed."""
        assert self.wait(timeout) > 0, f"exit status {self.popen.returncode}:\n{self.output}"
        return self.output

    def send(self, number: signal.Signals) -> None:
        self.popen.send_signal(number)

    def kill(self) -> None:
        self.popen.kill()
        assert self.popen.stdin and self.popen.stdout
        with contextlib.suppress(BrokenPipeError):
            self.popen.stdin.close()
        self.wait()
        self.popen.stdout.close()
