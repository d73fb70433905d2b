"""What the Python tests share: a private daemon for each, and ways to run heapctl on it."""

import json
import os
import socket
import subprocess
import tempfile
import time
import unittest
from pathlib import Path
from unittest import mock

PATIENCE = int(os.environ.get("HEAPD_WAIT_SECONDS", 120))  # seconds, for anything at all
MIB = 1 << 20

needs_root = unittest.skipUnless(os.geteuid() == 0, "it needs root")


def wait_until(condition):
    """Returns the first true value that the condition gives."""
    end = time.monotonic() + PATIENCE
    while not (value := condition()):
        if time.monotonic() > end:
            raise TimeoutError("the condition never came true")
        time.sleep(0.005)
    return value


def end(process):
    """Kills a process if it still runs, and closes its pipes."""
    with process:
        process.kill()


class Case(unittest.TestCase):
    """A test with a scratch folder, and no daemon."""

    def setUp(self):
        self.folder = Path(self.enterContext(tempfile.TemporaryDirectory()))
        self.socket_path = str(self.folder / "heapd.sock")
        self.enterContext(mock.patch.dict(os.environ, HEAPD_SOCKET=self.socket_path))

    def start(self, *words, **options):
        process = subprocess.Popen([str(word) for word in words], cwd=self.folder,
                                   **{"stdin": subprocess.PIPE, "stdout": subprocess.PIPE,
                                      "text": True, **options})
        self.addCleanup(end, process)
        return process

    def heapctl(self, *words, status=0, stdin=b""):
        """Returns the finished process, with its output as text."""
        done = subprocess.run(["heapctl", *map(str, words)], cwd=self.folder,
                              input=stdin, capture_output=True, timeout=PATIENCE)
        done.stdout, done.stderr = done.stdout.decode(), done.stderr.decode()
        self.assertEqual(done.returncode, status, done.stdout + done.stderr)
        return done

    def ask(self, *words):
        answer = json.loads(self.heapctl("--json", *words).stdout)
        self.assertIs(answer.pop("ok"), True)
        return answer

    def refused(self, error, *words):
        """Returns the message."""
        done = self.heapctl("--json", *words, status=2 if error == "usage" else 1)
        answer = json.loads(done.stdout)
        self.assertEqual((answer["ok"], answer["error"]), (False, error), answer)
        return answer["message"]


class DaemonCase(Case):
    """A test with a daemon of its own, which must end well."""

    # Caches stay as they are, however slowly a test runs.
    CONFIG = "[daemon]\ndecay = 1h\n"

    def setUp(self):
        super().setUp()
        self.log = self.enterContext(tempfile.TemporaryFile("w+"))
        (self.folder / "heapd.conf").write_text(self.CONFIG)
        self.daemon = self.start("heapd", "--socket", self.socket_path, "--config", "heapd.conf",
                                 stderr=self.log)
        self.addCleanup(self.stop_daemon)
        wait_until(self.daemon_listens)

    def daemon_listens(self):
        self.assertIsNone(self.daemon.poll())
        with socket.socket(socket.AF_UNIX) as probe:
            return probe.connect_ex(self.socket_path) == 0

    def stop_daemon(self):
        self.daemon.terminate()
        status = self.daemon.wait(PATIENCE)
        self.log.seek(0)
        self.assertEqual(status, 0, self.log.read())

    def tenant(self, heap, label, blocks, *name):
        """Starts a client that keeps blocks; tenant.c says more."""
        process = self.start("heapctl_tenant", heap, label, blocks, *name)
        self.assertEqual(process.stdout.readline(), "ready\n")
        return process

    def labels(self):
        return sorted(client["label"] for client in self.ask("ls")["clients"])

    def wait_until_alone(self):
        wait_until(lambda: self.labels() == ["heapctl"])
