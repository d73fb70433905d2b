"""A debug heap knows where its blocks were allocated, and heapctl ranks the places."""

import os
import shutil
import subprocess
import unittest
from pathlib import Path

from private_daemon import DaemonCase

LINES = Path(__file__).with_name("leaker.c").read_text().splitlines()


def line_of(call):
    return next(number for number, line in enumerate(LINES, 1) if call + "(" in line)


class Sites(DaemonCase):
    def setUp(self):
        super().setUp()
        self.program = shutil.copy(shutil.which("test_leaker"), self.folder.resolve())

    def leak(self, debug="1"):
        subprocess.run([self.program], env={**os.environ, "HEAPD_DEBUG": debug}, check=True)

    def sites(self, *fields, options=()):
        return [tuple(map(site.get, fields))
                for site in self.ask("leaks", "leaky", "--by-site", *options)["sites"]]

    def test_places_are_ranked_by_bytes_over_all_runs_of_a_program(self):
        self.leak()
        last_id = self.ask("leaks", "leaky")["blocks"][-1]["alloc_id"]
        self.leak()
        self.assertEqual(self.sites("requested_bytes", "blocks", "function", "line"), [
            (60000, 60, "leak_many", line_of("heapd_malloc")),
            (4000, 2, "main", line_of("heapd_calloc")),
            (600, 2, "main", line_of("heapd_realloc")),
            (80, 2, "main", line_of("heapd_ref_alloc"))])
        self.assertEqual(self.sites("blocks", options=("--after", last_id)),
                         [(30,), (1,), (1,), (1,)])
        self.heapctl("validate", "leaky")

    def test_a_program_that_was_rebuilt_is_named_without_its_lines(self):
        self.leak()
        os.utime(self.program, (1, 1))
        self.assertEqual(self.sites("file", "line"), [(self.program, None)] * 4)

    def test_other_heaps_have_no_sites(self):
        self.leak(debug="0")
        self.assertIn("HEAPD_DEBUG", self.refused("unsupported", "leaks", "leaky", "--by-site"))


if __name__ == "__main__":
    unittest.main()
