"""Drives headless Chromium with real clicks and keys, through its DevTools protocol on two pipes."""

import base64
import fcntl
import json
import os
import shutil
import subprocess
import tempfile
import time
from pathlib import Path
from typing import Any

KEY_CODES = {"Tab": 9, "Enter": 13, "End": 35, "ArrowUp": 38, "ArrowDown": 40}
PATIENCE_SECONDS = 60


def find_chromium() -> str | None:
    return next(filter(None, map(shutil.which, ["chromium", "chromium-browser", "google-chrome"])), None)


class Browser:
    def __init__(self, program: str) -> None:
        self.home = tempfile.TemporaryDirectory(ignore_cleanup_errors=True)
        commands, to_browser = os.pipe()
        from_browser, answers = os.pipe()

        def place_pipes() -> None:
            for number, end in enumerate([fcntl.fcntl(end, fcntl.F_DUPFD_CLOEXEC, 5) for end in (commands, answers)]):
                os.dup2(end, 3 + number)

        flags = ["--headless", "--disable-gpu", "--disable-quic", "--no-first-run", "--disable-sync",
                 "--disable-background-networking", "--disable-component-update", "--remote-debugging-pipe",
                 "--host-resolver-rules=MAP * ~NOTFOUND", f"--user-data-dir={self.home.name}"]
        if os.geteuid() == 0:
            flags.append("--no-sandbox")  # Chromium refuses to start as root with it.
        self.log = Path(self.home.name, "log")
        with self.log.open("w") as log:
            self.process = subprocess.Popen(
                [program, *flags, "about:blank"], preexec_fn=place_pipes, close_fds=False, stdout=log, stderr=log,
                env={**os.environ, "HOME": self.home.name, "TMPDIR": self.home.name})
        os.close(commands)
        os.close(answers)
        self.output = open(to_browser, "wb")
        self.input = open(from_browser, "rb", buffering=0)
        self.received = b""
        self.calls = 0
        self.session = ""
        #: Exceptions in the page, and what it asked of the network.
        self.complaints: list[str] = []
        self.call("Browser.grantPermissions", permissions=["clipboardReadWrite", "clipboardSanitizedWrite"])
        target = self.call("Target.createTarget", url="about:blank")["targetId"]
        self.session = self.call("Target.attachToTarget", targetId=target, flatten=True)["sessionId"]
        self.call("Runtime.enable")
        self.call("Network.enable")
        self.call("Emulation.setFocusEmulationEnabled", enabled=True)
        self.set_window(1280, 800)

    def close(self) -> None:
        self.output.close()  # Which makes it quit.
        self.process.wait()
        self.input.close()
        self.home.cleanup()

    def call(self, method: str, **parameters: Any) -> Any:
        self.calls += 1
        message = {"id": self.calls, "method": method, "params": parameters}
        self.output.write(json.dumps(message | ({"sessionId": self.session} if self.session else {})).encode() + b"\0")
        self.output.flush()
        while (answer := self.receive()).get("id") != self.calls:
            event, details = answer.get("method"), answer.get("params", {})
            is_fetch = event == "Network.requestWillBeSent" and details["type"] != "Document"
            if is_fetch or event == "Runtime.exceptionThrown":
                self.complaints.append(json.dumps(details))
        if "error" in answer:
            raise RuntimeError(f"{method}: {answer['error']}")
        return answer["result"]

    def receive(self) -> Any:
        while b"\0" not in self.received:
            if not (more := self.input.read(1 << 20)):
                raise ConnectionError("Chromium has ended:\n" + self.log.read_text())
            self.received += more
        message, _, self.received = self.received.partition(b"\0")
        return json.loads(message)

    def evaluate(self, script: str) -> Any:
        answer = self.call("Runtime.evaluate", expression=script, awaitPromise=True, returnByValue=True)
        if "exceptionDetails" in answer:
            raise RuntimeError(f"{script}: {answer['result'].get('description')}")
        return answer["result"].get("value")

    def wait_for(self, condition: str) -> None:
        deadline = time.monotonic() + PATIENCE_SECONDS
        while time.monotonic() < deadline and not self.complaints:
            try:
                if self.evaluate(f"Boolean({condition})"):
                    return
            except RuntimeError:
                pass  # One page has gone, and the next has yet to come.
            time.sleep(0.01)
        raise TimeoutError(f"{condition}: {self.complaints}")

    def settle(self, condition: str = "true") -> None:
        """Waits until the report has drawn what its address names."""
        self.wait_for(f"{condition} && document.querySelector('main[aria-busy=false]').dataset.address === location.hash")

    def open(self, address: str) -> None:
        self.evaluate("window.isOld = true")
        self.call("Page.navigate", url="about:blank")
        self.wait_for("!window.isOld")
        self.paste_address(address)

    def paste_address(self, address: str) -> None:
        self.call("Page.navigate", url=address)
        self.settle(f"location.href === {json.dumps(address)}")

    def reload(self) -> None:
        self.evaluate("window.isOld = true")
        self.call("Page.reload")
        self.settle("!window.isOld")

    def back(self) -> None:
        history = self.call("Page.getNavigationHistory")
        entry = history["entries"][history["currentIndex"] - 1]
        self.call("Page.navigateToHistoryEntry", entryId=entry["id"])
        self.settle(f"location.href === {json.dumps(entry['url'])}")

    def address(self) -> str:
        return str(self.evaluate("location.href"))

    def texts(self, selector: str) -> list[str]:
        return list(self.evaluate(
            f"[...document.querySelectorAll({json.dumps(selector)})].map((one) => (one.innerText ?? one.textContent).trim())"))

    def text(self, selector: str = "main") -> str:
        return "\n".join(self.texts(selector))

    def is_in_view(self, selector: str) -> bool:
        return bool(self.evaluate(f"""{{
            const box = document.querySelector({json.dumps(selector)}).getClientRects()[0];
            const seen = document.elementFromPoint(box.left + 2, box.top + 2);
            Boolean(seen?.closest({json.dumps(selector)}));
        }}"""))

    def click(self, selector: str, text: str = "") -> None:
        """Clicks the first match that has `text` in it."""
        x, y = self.evaluate(f"""{{
            const one = [...document.querySelectorAll({json.dumps(selector)})]
                .find((one) => one.textContent.includes({json.dumps(text)}));
            one.scrollIntoView({{ block: "nearest" }});
            const box = one.getClientRects()[0];
            [box.left + box.width / 2, box.top + box.height / 2];
        }}""")
        for kind in ("mousePressed", "mouseReleased"):
            self.call("Input.dispatchMouseEvent", type=kind, x=x, y=y, button="left", clickCount=1)
        self.settle()

    def press(self, *keys: str) -> None:
        """Each is a letter, or a name in KEY_CODES."""
        for key in keys:
            text = key if len(key) == 1 else "\r" if key == "Enter" else ""
            for kind in ("keyDown", "keyUp"):
                self.call("Input.dispatchKeyEvent", type=kind, key=key, text=text if kind == "keyDown" else "",
                          windowsVirtualKeyCode=KEY_CODES.get(key, 0))
            self.settle()

    def choose(self, menu: str, value: str) -> None:
        self.evaluate(f"Object.assign(document.querySelector({json.dumps(menu)}), {{ value: {json.dumps(value)} }})"
                      ".dispatchEvent(new Event('change'))")
        self.settle()

    def clipboard(self) -> str:
        return str(self.evaluate("navigator.clipboard.readText()"))

    def set_window(self, width: int, height: int, scheme: str = "light") -> None:
        self.call("Emulation.setDeviceMetricsOverride", width=width, height=height, deviceScaleFactor=1, mobile=False)
        self.call("Emulation.setEmulatedMedia", features=[{"name": "prefers-color-scheme", "value": scheme}])

    def screenshot(self, path: Path) -> None:
        path.write_bytes(base64.b64decode(self.call("Page.captureScreenshot")["data"]))
