"""Drives headless Chromium and Firefox with real input, and with no network."""

import base64
import contextlib
import json
import os
import shutil
import socket
import subprocess
import tempfile
from pathlib import Path

from private_daemon import PATIENCE, wait_until


class Browser(contextlib.ExitStack):
    """One tab, once it has been started. Leaving the context ends the browser."""

    def __init__(self):
        super().__init__()
        self.profile = self.enter_context(tempfile.TemporaryDirectory(ignore_cleanup_errors=True))

    def launch(self, argv, **options):
        process = self.enter_context(subprocess.Popen(
            argv, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL,
            env=dict(os.environ, HOME=self.profile), **options))
        self.callback(process.terminate)

    def open(self, path):
        self.navigate(path.as_uri())
        self.evaluate("void (window.errors = [], onerror = onunhandledrejection = "
                      "error => errors.push(String(error.reason ?? error)))")

    def text(self, selector):
        """What an element shows once the next frame has been drawn; "" if it is hidden."""
        return self.evaluate(f"""new Promise(requestAnimationFrame).then(() => {{
            const node = document.querySelector({selector!r});
            return node.hidden ? '' : node.innerText; }})""")

    def click(self, selector):
        self.evaluate(f"document.querySelector({selector!r}).click()")


class Chromium(Browser):
    """Speaks the DevTools protocol. `events` gathers what the page did, such as its requests."""

    PROGRAM = shutil.which("chromium") or shutil.which("chromium-browser")
    FLAGS = """--headless --disable-gpu --disable-quic --no-first-run --disable-component-update
        --disable-background-networking --disable-sync --disable-dev-shm-usage --hide-scrollbars
        --remote-debugging-pipe""".split()
    KEY_CODES = {"Tab": 9, "Enter": 13, "End": 35, "ArrowLeft": 37, "ArrowRight": 39}

    def start(self):
        self.pipe, theirs = socket.socketpair()
        self.enter_context(self.pipe)
        self.pipe.settimeout(PATIENCE)
        flags = [*self.FLAGS, f"--user-data-dir={self.profile}",
                 "--host-resolver-rules=MAP * ~NOTFOUND"]
        if os.geteuid() == 0:
            flags.append("--no-sandbox")
        with theirs:
            # It reads commands from descriptor 3, and answers on 4.
            self.launch(["sh", "-c", 'exec "$@" 3<&0 4<&0 </dev/null', "sh", self.PROGRAM, *flags],
                        stdin=theirs)
        self.received, self.events, self.session = b"", [], {}
        tab = self.call("Target.createTarget", url="about:blank")
        self.session = self.call("Target.attachToTarget", flatten=True, **tab)
        for domain in ["Page", "Runtime", "Network"]:
            self.call(f"{domain}.enable")
        self.resize(1280, 900)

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

    def navigate(self, url):
        self.events.clear()
        self.call("Page.navigate", url=url)
        wait_until(lambda: self.seen("Page.loadEventFired") or self.evaluate("0"))

    def hover(self, x, y):
        self.call("Input.dispatchMouseEvent", type="mouseMoved", x=x, y=y)

    def scroll(self, x, y, distance):
        self.call("Input.dispatchMouseEvent", type="mouseWheel", x=x, y=y, deltaX=0,
                  deltaY=distance)

    def tap(self, x, y):
        self.call("Input.dispatchTouchEvent", type="touchStart", touchPoints=[dict(x=x, y=y)])
        self.call("Input.dispatchTouchEvent", type="touchEnd", touchPoints=[])

    def press(self, *keys):
        for key in keys:
            text = "\r" if key == "Enter" else "" if key in self.KEY_CODES else key
            for kind in ("keyDown", "keyUp"):
                self.call("Input.dispatchKeyEvent", type=kind, key=key, text=text,
                          windowsVirtualKeyCode=self.KEY_CODES.get(key, 0))

    def choose_file(self, selector, path):
        node = self.call("Runtime.evaluate", expression=f"document.querySelector({selector!r})")
        self.call("DOM.setFileInputFiles", files=[str(path)], objectId=node["result"]["objectId"])

    def drop_file(self, path):
        data = dict(items=[], files=[str(path)], dragOperationsMask=1)
        for kind in ("dragEnter", "dragOver", "drop"):
            self.call("Input.dispatchDragEvent", type=kind, x=200, y=200, data=data)

    def screenshot(self):
        return base64.b64decode(self.call("Page.captureScreenshot")["data"])


class Firefox(Browser):
    """Speaks Marionette: each message is its length, a colon, and JSON."""

    PROGRAM = shutil.which("firefox-esr") or shutil.which("firefox")
    PREFERENCES = {"marionette.port": 0, "network.dns.disabled": True,
                   "network.manage-offline-status": False}
    KEYS = {"Tab": "\ue004", "Enter": "\ue006", "End": "\ue010", "ArrowLeft": "\ue012",
            "ArrowRight": "\ue014"}

    def start(self):
        Path(self.profile, "user.js").write_text("".join(
            f'user_pref("{name}", {json.dumps(value)});\n'
            for name, value in self.PREFERENCES.items()))
        self.launch([self.PROGRAM, "--headless", "--offline", "--no-remote", "--marionette",
                     "--profile", self.profile])
        port = Path(self.profile, "MarionetteActivePort")
        wait_until(lambda: port.exists() and port.read_text())
        self.pipe = socket.create_connection(("127.0.0.1", int(port.read_text())), PATIENCE)
        self.enter_context(self.pipe)
        self.replies = self.enter_context(self.pipe.makefile("rb"))
        self.receive()
        self.call("WebDriver:NewSession")
        self.call("WebDriver:SetWindowRect", width=1280, height=1000)

    def receive(self):
        length = b""
        while (byte := self.replies.read(1)) not in b":":
            length += byte
        return json.loads(self.replies.read(int(length)))

    def call(self, command, **parameters):
        request = json.dumps([0, 1, command, parameters])
        self.pipe.sendall(f"{len(request)}:{request}".encode())
        _, _, error, result = self.receive()
        if error:
            raise RuntimeError(error)
        return result.get("value")

    def evaluate(self, expression):
        return self.call("WebDriver:ExecuteScript", script=f"return ({expression})", args=[])

    def navigate(self, url):
        self.call("WebDriver:Navigate", url=url)

    def act(self, kind, *actions, **parameters):
        self.call("WebDriver:PerformActions", actions=[dict(
            type=kind, id=f"{kind} {parameters}", parameters=parameters, actions=actions)])

    def hover(self, x, y):
        self.act("pointer", dict(type="pointerMove", x=x, y=y), pointerType="mouse")

    def scroll(self, x, y, distance):
        self.act("wheel", dict(type="scroll", x=x, y=y, deltaX=0, deltaY=distance))

    def tap(self, x, y):
        self.act("pointer", dict(type="pointerMove", x=x, y=y), dict(type="pointerDown", button=0),
                 dict(type="pointerUp", button=0), pointerType="touch")

    def press(self, *keys):
        self.act("key", *(dict(type=kind, value=self.KEYS.get(key, key))
                          for key in keys for kind in ("keyDown", "keyUp")))

    def choose_file(self, selector, path):
        (node,) = self.call("WebDriver:FindElement", using="css selector", value=selector).values()
        self.call("WebDriver:ElementSendKeys", id=node, text=str(path))

    def drop_file(self, path):
        """Marionette cannot drag from outside, so the page gets the file in a scripted event."""
        self.evaluate("void document.body.append(Object.assign(document.createElement('input'), "
                      "{type: 'file', id: 'dragged'}))")
        self.choose_file("#dragged", path)
        self.evaluate("""(input => {
            const dataTransfer = new DataTransfer();
            dataTransfer.items.add(input.files[0]);
            input.remove();
            document.body.dispatchEvent(new DragEvent('drop', {dataTransfer, bubbles: true}));
            })(document.getElementById('dragged'))""")

    def screenshot(self):
        return base64.b64decode(self.call("WebDriver:TakeScreenshot", full=True))
