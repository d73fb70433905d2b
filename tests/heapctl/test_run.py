"""heapctl run."""

import json
import os
import select
import signal
import unittest

from private_daemon import MIB, PATIENCE, Case


class Run(Case):
    def setUp(self):
        super().setUp()
        os.environ["TMPDIR"] = str(self.folder)

    def start_sleeper(self, trap=""):
        """Returns heapctl, and a descriptor that is readable once its daemon has ended."""
        process = self.start("heapctl", "run", "--", "sh", "-c",
                             f"{trap}\nheapctl --json status; while sleep 0.02; do :; done")
        daemon = os.pidfd_open(json.loads(process.stdout.readline())["pid"])
        self.addCleanup(os.close, daemon)
        return process, daemon

    def assert_nothing_is_left(self, daemon=None):
        self.assertEqual(list(self.folder.iterdir()), [])
        if daemon:
            self.assertTrue(select.select([daemon], [], [], 0)[0])

    def test_the_command_has_a_daemon_and_the_output_to_itself(self):
        done = self.heapctl("run", "--client-quota", "1M", "--", "heapctl", "--json", "status")
        status = json.loads(done.stdout)
        self.assertEqual((status["quota"], done.stderr), (MIB, ""))
        self.assertTrue(status["socket"].startswith(f"{self.folder}/heapd-"))
        self.assert_nothing_is_left()

    def test_input_arguments_and_the_exit_status_are_passed_on(self):
        done = self.heapctl("run", "--", "sh", "-c", 'cat; echo "$@"; exit 7', "sh", "--help", "--",
                            stdin=b"in\n", status=7)
        self.assertEqual(done.stdout, "in\n--help --\n")

    def test_heaps_outlast_a_crash_of_the_daemon_which_is_reported(self):
        done = self.heapctl("run", "--", "sh", "-ec", """heapctl create h
            kill -9 $(heapctl status | awk '$1 == "pid" { print $2 }')
            until heapctl status >/dev/null 2>&1; do :; done
            heapctl validate h""")
        self.assertIn("SIGKILL", done.stderr)
        self.assert_nothing_is_left()

    def test_a_missing_command_is_127(self):
        self.assertIn("./nothing", self.heapctl("run", "--", "./nothing", status=127).stderr)
        self.assert_nothing_is_left()

    def test_a_daemon_that_cannot_start_says_why(self):
        done = self.heapctl("run", "--config", "absent.conf", "--", "echo", "ran", status=1)
        self.assertIn("absent.conf", done.stderr)
        self.assertEqual(done.stdout, "")
        self.assert_nothing_is_left()

    def test_a_signal_ends_the_command_and_then_the_daemon(self):
        process, daemon = self.start_sleeper()
        process.terminate()
        self.assertEqual(process.wait(PATIENCE), 128 + signal.SIGTERM)
        self.assert_nothing_is_left(daemon)

    def test_the_daemon_outlasts_a_command_that_tidies_up(self):
        process, daemon = self.start_sleeper("trap 'heapctl create h && exit 5' USR1")
        process.send_signal(signal.SIGUSR1)
        self.assertEqual(process.wait(PATIENCE), 5)
        self.assert_nothing_is_left(daemon)

    def test_the_daemon_ends_even_if_heapctl_is_killed(self):
        process, daemon = self.start_sleeper()
        process.kill()
        self.assertTrue(select.select([daemon], [], [], PATIENCE)[0])


if __name__ == "__main__":
    unittest.main()
