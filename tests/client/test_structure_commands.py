"""heapctl protect, save and load."""

import unittest

from private_daemon import DaemonCase


class Commands(DaemonCase):
    def setUp(self):
        super().setUp()
        self.ask("create", "first", "--common")
        self.ref = self.ask("alloc", "first", 2)["ref"]
        self.ask("write", "first", self.ref, 0, "cafe")
        self.ask("publish", "first", "root", self.ref)

    def test_a_block_is_protected_by_name_or_by_ref(self):
        self.ask("protect", "first", "root", "r")
        self.refused("read_only", "write", "first", self.ref, 0, "00")
        self.ask("protect", "first", self.ref, "rw")
        self.ask("write", "first", self.ref, 0, "00")
        self.refused("usage", "protect", "first", "root", "w")
        self.refused("stale", "protect", "first", int(self.ref, 16) ^ 1 << 40, "r")

    def test_a_loaded_heap_has_the_same_blocks(self):
        self.ask("protect", "first", "root", "r")
        self.ask("save", "first", "file")
        self.refused("exists", "load", "first", "file")
        self.refused("format", "load", "second", "heapd.conf")
        self.ask("load", "second", "file")
        self.assertEqual(self.ask("read", "second", self.ref, 0, 2)["hex"], "cafe")
        self.refused("read_only", "write", "second", "root", 0, "00")


if __name__ == "__main__":
    unittest.main()
