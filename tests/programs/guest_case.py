"""Ways to run heapctl's guest commands in a test."""

import contextlib
import json
import os
import signal
import subprocess

from private_daemon import PATIENCE, DaemonCase

ARM = os.path.join(os.environ["HEAPD_BUILD_DIR"], "arm")
TEXT, DATA, HEAP = 0x100000, 0x08000000, 0x08001000
FORMATS = dict(u8="B", u16="H", u32="I", u64="Q", i8="b", i16="h", i32="i", i64="q",
               f32="f", f64="d")


def command(*words):
    return ["heapctl", "--json", "guest", *map(str, words)]


class GuestTest(DaemonCase):
    """The scratch folder is the current one, and one `heapctl batch` runs the test's commands."""

    def setUp(self):
        super().setUp()
        self.enterContext(contextlib.chdir(self.folder))
        self.batch = self.start("heapctl", "batch")

    def tool(self, *words):
        """Starts a command that runs until it is stopped. Returns it with its first answer."""
        process = self.start(*command(*words))
        answer = json.loads(process.stdout.readline())
        self.assertTrue(answer["ok"], answer)
        return process, answer

    def stop(self, process):
        process.send_signal(signal.SIGINT)
        self.assertEqual(process.wait(PATIENCE), 0)

    def answer(self, line):
        print("guest", line, file=self.batch.stdin, flush=True)
        return json.loads(self.batch.stdout.readline())

    def ok(self, line):
        answer = self.answer(line)
        self.assertTrue(answer.pop("ok"), f"{line}: {answer}")
        return answer

    def fails(self, line, error, cause=""):
        answer = self.answer(line)
        self.assertEqual((answer["ok"], answer.get("error")), (False, error), f"{line}: {answer}")
        self.assertIn(cause, answer["message"])

    def prose(self, *words):
        return subprocess.check_output(["heapctl", "guest", *words], text=True, timeout=PATIENCE)


class SpaceTest(GuestTest):
    def setUp(self):
        super().setUp()
        self.ok(f"create s --text {TEXT}:4K --data {DATA:#x}:0x1000")
        self.addCleanup(self.ok, "destroy s")

    def read(self, address, length):
        return self.ok(f"read s {address} {length} --force")["hex"]
