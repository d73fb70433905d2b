"""A test case with a daemon of its own, and a way to wait for a condition."""

import os
import socket
import subprocess
import tempfile
import time
import unittest

PATIENCE = 60


def wait_until(condition):
    deadline = time.monotonic() + PATIENCE
    while not condition():
        if time.monotonic() > deadline:
            raise AssertionError("the condition never came true")
        time.sleep(0.002)


def answers(path):
    with socket.socket(socket.AF_UNIX) as probe:
        return probe.connect_ex(path) == 0


class DaemonCase(unittest.TestCase):
    """Sets `folder`, `socket_path`, `daemon` and $HEAPD_SOCKET for each test."""

    def setUp(self):
        self.folder = self.enterContext(tempfile.TemporaryDirectory())
        self.socket_path = os.environ["HEAPD_SOCKET"] = os.path.join(self.folder, "heapd.sock")
        config = os.path.join(self.folder, "heapd.conf")
        with open(config, "w") as file:
            file.write("[daemon]\nlog-level = error\n")
        self.daemon = subprocess.Popen(["heapd", "--socket", self.socket_path, "--config", config])
        self.addCleanup(self.stop_daemon)
        wait_until(lambda: answers(self.socket_path))

    def stop_daemon(self):
        self.daemon.terminate()
        self.assertEqual(self.daemon.wait(PATIENCE), 0)
