"""Runs heapctl and its companions against the daemon that `heapctl run` has started."""

import json
import os
import signal
import subprocess
import tempfile
import time
import unittest

ARM = os.path.join(os.environ["HEAPD_BUILD_DIR"], "arm")
DEADLINE = 120


def wait_until(condition):
    end = time.monotonic() + DEADLINE
    while not condition():
        assert time.monotonic() < end, "the wait ran out"
        time.sleep(0.005)


def command(*words):
    return ["heapctl", "--json", "guest", *map(str, words)]


class GuestTest(unittest.TestCase):
    """Each test has an empty current folder, and one batch for its commands."""

    def setUp(self):
        folder = self.enterContext(tempfile.TemporaryDirectory())
        os.chdir(folder)
        self.batch = self.start(["heapctl", "batch"], stdin=subprocess.PIPE)

    def start(self, argv, stdout=subprocess.PIPE, **options):
        process = self.enterContext(subprocess.Popen(argv, stdout=stdout, text=True, **options))
        self.addCleanup(process.kill)
        return process

    def tool(self, *words):
        """Starts a command that runs until it is stopped. Returns it with its first answer."""
        process = self.start(command(*words))
        answer = json.loads(process.stdout.readline())
        self.assertTrue(answer["ok"], answer)
        return process, answer

    def stop(self, process):
        process.send_signal(signal.SIGINT)
        self.assertEqual(process.wait(DEADLINE), 0)

    def ask(self, line):
        print("guest", line, file=self.batch.stdin, flush=True)
        return json.loads(self.batch.stdout.readline())

    def ok(self, line):
        answer = self.ask(line)
        self.assertTrue(answer.pop("ok"), f"{line}: {answer}")
        return answer

    def refused(self, line, error, cause=""):
        answer = self.ask(line)
        self.assertEqual((answer["ok"], answer.get("error")), (False, error), f"{line}: {answer}")
        self.assertIn(cause, answer["message"])

    def prose(self, *words):
        return subprocess.check_output(["heapctl", "guest", *words], text=True, timeout=DEADLINE)
