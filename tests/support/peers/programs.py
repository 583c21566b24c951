"""Drives the programs built from this folder's C++, and reads what they print."""

import os
import signal
import time
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from support import machine
from support.processes import Process, wait_until


@dataclass
class Line:
    """One line of output. Indexing gives a field as a number."""

    time_ns: int
    kind: str
    fields: dict[str, str]
    message: str

    def __getitem__(self, key: str) -> int:
        return int(self.fields[key])

    def ms_after(self, start_ns: int) -> float:
        return (self.time_ns - start_ns) / 1e6

    @staticmethod
    def parse(text: str) -> "Line":
        head, _, message = text.partition(" message=")
        words = head.split()
        if len(words) < 2 or not words[0].isdigit():
            return Line(0, "other", {}, text)
        fields = dict(word.split("=", 1) for word in words[2:] if "=" in word)
        return Line(int(words[0]), words[1], fields, message)


class Peer(Process):
    role = ""

    def __init__(
        self,
        *,
        step: str = "",
        remove: str = "",
        wrapper: Sequence[str] = (),
        env: dict[str, str] | None = None,
        **options: object,
    ) -> None:
        """`step` and `remove` are the probes' settings, and `wrapper` a command to run it under."""
        arguments = [f"{key}={value}" for key, value in options.items()]
        super().__init__(
            [*wrapper, machine.BUILD / "tests/support/peers/peer", self.role, *arguments],
            machine.environment(step=step, remove=remove) | (env or {}),
        )
        self._parsed = 0
        self._by_kind: dict[str, list[Line]] = {}

    def said(self, kind: str) -> list[Line]:
        for text in self.lines[self._parsed :]:
            line = Line.parse(text)
            self._by_kind.setdefault(line.kind, []).append(line)
            self._parsed += 1
        return list(self._by_kind.get(kind, ()))

    def expect(self, kind: str, count: int = 1, **fields: int) -> Line:
        """Waits for the `count`th line of that kind with those fields."""

        def found() -> Line | None:
            ended = self.ended
            lines = [
                line for line in self.said(kind) if all(line[k] == v for k, v in fields.items())
            ]
            assert len(lines) >= count or not ended, f"no {kind} {fields} in:\n{self.output}"
            return lines[count - 1] if len(lines) >= count else None

        return wait_until(found, f"{kind} {fields} from {self.command}")

    def freeze(self) -> None:
        self.send(signal.SIGSTOP)
        wait_until(lambda: self.frozen or self.ended, "it to freeze")

    def thaw(self) -> None:
        self.send(signal.SIGCONT)

    def strike(self) -> int:
        """Kills it without waiting, and gives the time just before."""
        start_ns = time.monotonic_ns()
        self.send(signal.SIGKILL)
        return start_ns

    def stop(self) -> float:
        """Has it close and exit. Gives the milliseconds that the library took to close."""
        self.send(signal.SIGTERM)
        self.succeeds()
        return self.expect("closed")["took_ns"] / 1e6

    @property
    def proc(self) -> Path:
        return Path(f"/proc/{self.popen.pid}")

    @property
    def frozen(self) -> bool:
        if self.popen.poll() is not None:
            return False
        return (self.proc / "stat").read_text().rpartition(") ")[2][0] in "Tt"

    def descriptors(self) -> int:
        return len(os.listdir(self.proc / "fd"))

    def segments(self) -> int:
        """How many segments of a ring of packets it has mapped."""
        return (self.proc / "maps").read_text().count("memfd:cudaring-packets")

    def resident_bytes(self) -> int:
        return int((self.proc / "statm").read_text().split()[1]) * os.sysconf("SC_PAGESIZE")

    def private_bytes(self) -> int:
        """What is resident, less shared memory and files."""
        resident, shared = map(int, (self.proc / "statm").read_text().split()[1:3])
        return (resident - shared) * os.sysconf("SC_PAGESIZE")


class Producer(Peer):
    role = "producer"
    _commands = 0

    def tell(self, *commands: str) -> None:
        """Queues the commands, and does not wait."""
        assert self.popen.stdin
        self.popen.stdin.write("".join(command + "\n" for command in commands))
        self.popen.stdin.flush()
        self._commands += len(commands)

    def do(self, *commands: str) -> Line:
        """Waits until these and all earlier commands are done."""
        self.tell(*commands)
        return self.expect("done", self._commands)

    @property
    def stream_id(self) -> int:
        return self.expect("listening")["stream"]


class Consumer(Peer):
    role = "consumer"

    def resume(self) -> None:
        self.send(signal.SIGUSR1)

    def sequences(self) -> list[int]:
        return [line["sequence"] for line in self.said("took")]

    def summary(self) -> Line:
        """Its counts, once it has exited with every promise kept."""
        self.succeeds()
        return self.expect("summary")


class PacketProducer(Producer):
    role = "packet_producer"


class PacketConsumer(Consumer):
    role = "packet_consumer"


class Relay(Peer):
    role = "relay"
