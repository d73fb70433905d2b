"""Drives headless Chromium through its DevTools pipe."""

import base64
import json
import os
import shutil
import socket
import subprocess
import tempfile

from private_daemon import PATIENCE, wait_until

CHROMIUM = shutil.which("chromium") or shutil.which("chromium-browser")
FLAGS = """--headless --disable-gpu --disable-quic --no-first-run --disable-background-networking
    --disable-component-update --disable-sync --disable-dev-shm-usage --hide-scrollbars
    --remote-debugging-pipe""".split()


class Browser:
    """One tab. `events` gathers what the page did: its requests, its errors and so on."""

    def __init__(self):
        self.profile = tempfile.TemporaryDirectory(ignore_cleanup_errors=True)
        self.pipe, theirs = socket.socketpair()
        self.pipe.settimeout(PATIENCE)
        flags = [*FLAGS, f"--user-data-dir={self.profile.name}"]
        if os.geteuid() == 0:
            flags.append("--no-sandbox")
        with theirs:
            # It reads commands from descriptor 3, and answers on 4.
            self.process = subprocess.Popen(
                ["sh", "-c", 'exec "$@" 3<&0 4<&0 </dev/null', "sh", CHROMIUM, *flags],
                stdin=theirs, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
        self.received, self.events, self.session = b"", [], {}
        tab = self.call("Target.createTarget", url="about:blank")
        self.session = self.call("Target.attachToTarget", flatten=True, **tab)
        for domain in ["Page", "Runtime", "Network"]:
            self.call(f"{domain}.enable")
        self.resize(1280, 900)

    def close(self):
        self.pipe.close()
        self.process.terminate()
        self.process.wait(PATIENCE)
        self.profile.cleanup()

    def receive(self):
        while b"\0" not in self.received:
            if not (more := self.pipe.recv(1 << 20)):
                raise EOFError("Chromium has ended")
            self.received += more
        message, self.received = self.received.split(b"\0", 1)
        return json.loads(message)

    def call(self, method, **params):
        request = {"id": 1, "method": method, "params": params, **self.session}
        self.pipe.sendall(json.dumps(request).encode() + b"\0")
        while "id" not in (message := self.receive()):
            self.events.append(message)
        if "error" in message or "exceptionDetails" in message["result"]:
            raise RuntimeError(message)
        return message["result"]

    def seen(self, method):
        return [event["params"] for event in self.events if event["method"] == method]

    def evaluate(self, expression):
        return self.call("Runtime.evaluate", expression=expression, returnByValue=True,
                         awaitPromise=True)["result"].get("value")

    def resize(self, width, height):
        self.call("Emulation.setDeviceMetricsOverride", width=width, height=height,
                  deviceScaleFactor=1, mobile=False)

    def open(self, path):
        self.events.clear()
        self.call("Page.navigate", url=path.as_uri())
        wait_until(lambda: self.evaluate("document.readyState == 'complete' && location.href")
                   == path.as_uri())

    def text(self, selector):
        """What an element shows once the next frame has been drawn; "" if it is hidden."""
        return self.evaluate(f"""new Promise(requestAnimationFrame).then(() => {{
            const node = document.querySelector({selector!r});
            return node.hidden ? '' : node.innerText; }})""")

    def click(self, selector):
        self.evaluate(f"document.querySelector({selector!r}).click()")

    def mouse(self, kind, x, y, **more):
        self.call("Input.dispatchMouseEvent", type=kind, x=x, y=y, **more)

    def choose_file(self, selector, path):
        node = self.call("Runtime.evaluate", expression=f"document.querySelector({selector!r})")
        self.call("DOM.setFileInputFiles", files=[str(path)], objectId=node["result"]["objectId"])

    def screenshot(self):
        return base64.b64decode(self.call("Page.captureScreenshot")["data"])
