"""A headless Chromium, driven by the DevTools protocol over a pair of pipes."""

import base64
import io
import itertools
import json
import os
import select
import shutil
import signal
import subprocess
import tempfile
import time
from pathlib import Path
from typing import Any, Self

import numpy as np
import pytest
from PIL import Image

from support.processes import PATIENCE, wait_until

PROGRAM = "chromium-headless-shell"
#: It leads to loopback, but is no secure context, and so has no WebCodecs.
OTHER_HOST = "cameras.test"

_FLAGS = (
    "--remote-debugging-pipe",
    "--no-sandbox",  # Root cannot have one.
    "--disable-gpu",
    "--disable-dev-shm-usage",
    # No other name or address resolves, so it can reach nothing but loopback.
    f"--host-resolver-rules=MAP {OTHER_HOST} 127.0.0.1, MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
    "--no-proxy-server",
    "--disable-background-networking",
    "--disable-component-update",
)


def is_installed() -> bool:
    return shutil.which(PROGRAM) is not None


class Browser:
    def __init__(self) -> None:
        if not is_installed():
            pytest.skip(f"needs {PROGRAM}")
        self._profile = tempfile.TemporaryDirectory(ignore_cleanup_errors=True)
        # It reads commands from descriptor 3, and answers on 4.
        shell = "sh", "-c", 'exec "$@" 3<&0 4>&1 </dev/null >&2', "sh"
        self._log = Path(self._profile.name, "log")
        with self._log.open("wb") as log:
            self._process = subprocess.Popen(
                [*shell, PROGRAM, *_FLAGS, f"--user-data-dir={self._profile.name}"],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=log,
                bufsize=0,
                start_new_session=True,
            )
        self._ids, self._unread = itertools.count(1), b""
        #: Uncaught exceptions, and violations of a Content-Security-Policy.
        self.errors: list[object] = []

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        with self._profile, self._process:
            os.killpg(self._process.pid, signal.SIGKILL)

    def call(self, method: str, session: str = "", **parameters: object) -> Any:
        assert self._process.stdin
        request = {"id": next(self._ids), "method": method, "params": parameters}
        text = json.dumps(request | ({"sessionId": session} if session else {}))
        self._process.stdin.write(text.encode() + b"\0")
        while (message := self._receive()).get("id") != request["id"]:
            is_violation = message.get("params", {}).get("entry", {}).get("source") == "security"
            if is_violation or message.get("method") == "Runtime.exceptionThrown":
                self.errors.append(message["params"])
        assert "error" not in message, message
        return message["result"]

    def _receive(self) -> Any:
        assert (answers := self._process.stdout)
        while b"\0" not in self._unread:
            assert select.select([answers], [], [], PATIENCE)[0], "Chromium does not answer"
            assert (more := answers.read(1 << 20)), f"It has ended:\n{self._log.read_text()}"
            self._unread += more
        text, _, self._unread = self._unread.partition(b"\0")
        return json.loads(text)


class Page:
    def __init__(self, browser: Browser, url: str, width: int = 800, height: int = 500) -> None:
        self._browser = browser
        self._target = browser.call("Target.createTarget", url="about:blank")["targetId"]
        attached = browser.call("Target.attachToTarget", targetId=self._target, flatten=True)
        self._session = attached["sessionId"]
        self.call("Runtime.enable")
        self.call("Log.enable")
        self.resize(width, height)
        self.call("Page.navigate", url=url)

    def close(self) -> None:
        self._browser.call("Target.closeTarget", targetId=self._target)

    def call(self, method: str, **parameters: object) -> Any:
        return self._browser.call(method, self._session, **parameters)

    def resize(self, width: int, height: int) -> None:
        size = {"width": width, "height": height, "deviceScaleFactor": 1, "mobile": False}
        self.call("Emulation.setDeviceMetricsOverride", **size)

    def evaluate(self, script: str) -> Any:
        done = self.call(
            "Runtime.evaluate", expression=script, returnByValue=True, awaitPromise=True
        )
        assert "exceptionDetails" not in done, done
        return done["result"].get("value")

    def each(self, selector: str, expression: str = "it.textContent") -> list[Any]:
        """The expression's value for each element `it` that matches."""
        elements = f"[...document.querySelectorAll({json.dumps(selector)})]"
        return list(self.evaluate(f"{elements}.map((it) => {expression})"))

    def wait_for(self, selector: str, *texts: str) -> None:
        """Until the visible elements that match are as many as `texts`, and each has its text."""
        found: list[str] = []

        def has_them() -> bool:
            time.sleep(0.05)
            found[:] = filter(None, self.each(selector, "it.checkVisibility() && it.textContent"))
            return len(found) == len(texts) and all(map(str.__contains__, found, texts))

        try:
            wait_until(has_them, f"{texts} in {selector}")
        except TimeoutError as error:
            error.add_note(f"It has {found}")
            raise

    def click(self, selector: str) -> None:
        [box] = self.each(selector, "it.getBoundingClientRect().toJSON()")
        at = {"x": box["x"] + box["width"] / 2, "y": box["y"] + box["height"] / 2}
        for kind in "mousePressed", "mouseReleased":
            self.call("Input.dispatchMouseEvent", type=kind, button="left", clickCount=1, **at)

    def screenshot(self) -> np.ndarray:
        """Rows of RGB pixels."""
        png = self.call("Page.captureScreenshot", optimizeForSpeed=True)["data"]
        return np.asarray(Image.open(io.BytesIO(base64.b64decode(png))).convert("RGB"))
