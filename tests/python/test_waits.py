"""Waits can be awaited, and end at a timeout or Ctrl-C even while the daemon is stopped."""

import asyncio
import signal
import subprocess
import sys
import unittest

import heapd
from private_daemon import PATIENCE, DaemonCase

STUCK = """if True:
    import heapd, os, signal, sys
    signal.signal(signal.SIGALRM, signal.default_int_handler)
    with heapd.connect() as client, client.open("test", create=True) as heap:
        game, tool = client.create_space("game"), heapd.connect().attach("game")
        os.kill(int(sys.argv[1]), signal.SIGSTOP)
        signal.setitimer(signal.ITIMER_REAL, 0.05)
        heap.alloc(8)"""


class Waits(DaemonCase):
    def setUp(self):
        super().setUp()
        self.client = self.enterContext(heapd.connect())
        self.heap = self.client.open("test", create=True)
        self.addCleanup(self.daemon.send_signal, signal.SIGCONT)

    def test_ctrl_c_ends_a_program_whose_daemon_is_stopped(self):
        program = subprocess.run([sys.executable, "-c", STUCK, str(self.daemon.pid)],
                                 capture_output=True, text=True, timeout=PATIENCE)
        self.assertEqual(program.returncode, -signal.SIGINT, program.stderr)
        self.assertNotIn("Exception ignored", program.stderr)

    def test_a_timeout_holds_while_the_daemon_is_stopped(self):
        with self.client.create_space("game"):
            tool = self.client.attach("game")
            self.daemon.send_signal(signal.SIGSTOP)
            try:
                with self.assertRaisesRegex(heapd.TimedOutError, "does not answer"):
                    tool.wait_frame(timeout=0)
            finally:
                self.daemon.send_signal(signal.SIGCONT)
            self.assertEqual(self.heap.names(), {})

    def test_a_watch_can_be_awaited_while_other_tasks_run(self):
        async def publish():
            await asyncio.sleep(0.01)
            return self.heap.alloc(8).publish("name")

        async def main():
            watch = self.heap.watch("name")
            with self.assertRaises(asyncio.TimeoutError):
                await asyncio.wait_for(watch, 0.01)
            publisher = asyncio.create_task(publish())
            await watch
            self.assertEqual(self.heap.names(), {"name": publisher.result()})
            asyncio.get_running_loop().call_later(0.01, watch.close)
            with self.assertRaises(heapd.ClosedError):
                await watch

        asyncio.run(main())


if __name__ == "__main__":
    unittest.main()
