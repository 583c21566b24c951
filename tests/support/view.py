"""A running `cudaring view`, and a viewer of it that is not a browser."""

import http.client
import json
import struct
import time
import urllib.parse
from collections.abc import Callable
from typing import Any, Self

from support.processes import PATIENCE, Process

Message = dict[str, Any]


class Viewer:
    """Reads the stream as command/view/page/messages.js does."""

    def __init__(self, response: http.client.HTTPResponse) -> None:
        assert response.status == 200, response.read()
        self._response = response

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self._response.close()

    def receive(self) -> Message:
        json_bytes, data_bytes = struct.unpack("<II", self._response.read(8))
        message: Message = json.loads(self._response.read(json_bytes))
        return message | {"data": self._response.read(data_bytes)}

    def _first(self, kind: str, condition: Callable[[Message], object]) -> Message:
        deadline, last = time.monotonic() + PATIENCE, None
        while time.monotonic() < deadline:
            if (message := self.receive())["type"] == kind:
                if condition(message):
                    return message
                last = message | {"data": ...}
        raise TimeoutError(f"no such {kind} came. The last was {last}")

    def picture(self, condition: Callable[[Message], object] = bool, **fields: object) -> Message:
        """The next that meets the condition, and has those values."""
        return self._first("picture", lambda it: fields.items() <= it.items() and condition(it))

    def tiles(self, condition: Callable[[dict[str, Message]], object] = bool) -> dict[str, Message]:
        """The tiles by name, from the next status in which they meet the condition."""

        def by_name(status: Message) -> dict[str, Message]:
            return {tile["name"]: tile for tile in status["tiles"]}

        return by_name(self._first("status", lambda status: condition(by_name(status))))


class View:
    def __init__(self, process: Process) -> None:
        self.process = process
        self.url = process.wait_for("http://")
        self.parts = urllib.parse.urlsplit(self.url)

    def get(self, path: str = "", method: str = "GET", **headers: str) -> http.client.HTTPResponse:
        """A relative path follows the token."""
        connection = http.client.HTTPConnection(self.parts.netloc, timeout=PATIENCE)
        whole = path if path.startswith("/") else self.parts.path + path
        connection.request(method, whole, headers=headers | {"Connection": "close"})
        return connection.getresponse()

    def watch(self, **query: str) -> Viewer:
        return Viewer(self.get(f"stream?{urllib.parse.urlencode(query)}"))
