"""A client with a default heap is clean under valgrind's leak check, which touches little."""

import subprocess
import unittest

from private_daemon import MIB, DaemonCase


class Valgrind(DaemonCase):
    def test_a_client_runs_clean_and_leaves_the_reservation_untouched(self) -> None:
        checked = subprocess.run(
            ["valgrind", "--quiet", "--leak-check=full", "--error-exitcode=9", "valgrind_client"],
            capture_output=True, text=True)
        self.assertEqual((checked.returncode, checked.stderr), (0, ""))
        self.assertLess(self.ask("snapshot", "checked")["resident"], 64 * MIB)


if __name__ == "__main__":
    unittest.main()
