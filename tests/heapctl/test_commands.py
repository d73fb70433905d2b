"""The command line itself, and the commands on heaps and blocks."""

import grp
import os
import re
import subprocess
import unittest
from pathlib import Path

from private_daemon import MIB, Case, DaemonCase, needs_root

SOURCE = Path(__file__).parents[2]


class CommandLine(Case):
    def commands(self):
        return re.findall(r"^  ([a-z-]+(?: [a-z-]+)?)  +[A-Z]", self.heapctl("--help").stdout, re.M)

    def test_every_command_has_help_with_an_example_and_is_in_the_manual(self):
        manual = self.start("bash", SOURCE / "docs/man/heapctl.sh", "heapctl").communicate()[0]
        self.assertLessEqual({"alloc", "bench", "guest read"}, set(self.commands()))
        for name in self.commands():
            with self.subTest(name):
                text = self.heapctl(*name.split(), "--help").stdout
                self.assertRegex(text, rf"(?s)^Usage: heapctl {name}\b.*\nExample:\n.*{name}")
                self.assertIn(f"\n*{name}*", manual)

    def test_bad_usage_names_the_cause_before_any_daemon_is_asked(self):
        for line, cause in [
            ("frobnicate", "no command 'frobnicate'"),
            ("guest frobnicate", "no command 'guest frobnicate'"),
            ("alloc h", "SIZE is missing"),
            ("alloc h 1 2", "'2' is one argument too many"),
            ("alloc h 12x", "not '12x'"),
            ("alloc h -1", "not '-1'"),
            ("alloc h 18446744073709551616", "below 2^64"),
            ("alloc h 1 --zeal", "no option --zeal"),
            ("alloc h 1 --zero=1", "takes no value"),
            ("alloc h 1 --align", "needs a value"),
            ("write h 1 0 abc", "pairs of hex digits"),
            ("create h --mode 0648", "octal"),
            ("sweep h soon", "AGE"),
            ("bench --path pigeon", "one of socket, lease"),
            ("bench --clients 0", "from 1 to"),
            ("bench --sizes 64-16", "--sizes"),
            ("--quota lots ls", "--quota"),
            ("top", "terminal"),
            ("", "missing"),
        ]:
            with self.subTest(line):
                self.assertIn(cause, self.refused("usage", *line.split()))

    def test_people_get_a_refusal_on_standard_error(self):
        done = self.heapctl("--socket", self.folder / "other.sock", "ls", status=1)
        self.assertEqual(done.stdout, "")
        self.assertRegex(done.stderr, r"^heapctl: .*other\.sock")

    def test_output_that_cannot_be_written_is_a_failure(self):
        with open("/dev/full", "w") as full:
            process = self.start("heapctl", "--help", stdout=full, stderr=subprocess.DEVNULL)
        self.assertEqual(process.wait(), 1)


class Heaps(DaemonCase):
    def heap(self):
        (heap,) = self.ask("ls")["heaps"]
        return heap

    def test_a_created_heap_lasts_until_it_is_destroyed(self):
        self.ask("create", "h", "--reserve=1g", "--mode", "640", "--debug", "--common")
        self.assertLessEqual({"name": "h", "reserved": 1 << 30, "mode": 0o640, "debug": True,
                              "common": True, "uid": os.geteuid()}.items(), self.heap().items())
        self.refused("exists", "create", "h")
        self.ask("destroy", "h")
        self.refused("not_found", "destroy", "h")
        self.refused("not_found", "alloc", "h", 1)

    def test_mode_zero_is_not_the_default(self):
        self.ask("create", "h", "--mode", "0")
        self.assertEqual(self.heap()["mode"], 0)

    def test_chmod_changes_the_mode(self):
        self.ask("create", "h")
        self.ask("chmod", "h", "0664")
        self.assertEqual(self.heap()["mode"], 0o664)

    @needs_root
    def test_chgrp_takes_a_name_or_a_number(self):
        group = grp.getgrall()[-1]
        self.ask("create", "h")
        self.ask("chgrp", "h", group.gr_name)
        self.assertEqual(self.heap()["gid"], group.gr_gid)
        self.ask("chgrp", "h", os.getegid())
        self.assertEqual(self.heap()["gid"], os.getegid())
        self.refused("not_found", "chgrp", "h", "no-such-group")

    def test_trim_returns_the_pages_of_freed_blocks(self):
        self.ask("create", "h")
        ref = self.ask("alloc", "h", "32K")["ref"]
        self.ask("write", "h", ref, 0, "ff" * 32768)
        self.assertGreaterEqual(self.heap()["resident"], 32768)
        self.ask("free", "h", ref)
        self.ask("trim", "h")
        self.assertEqual(self.heap()["resident"], 0)

    def test_sweep_frees_only_orphans_that_are_old_enough(self):
        self.tenant("h", "alive", 3, "kept")
        self.ask("alloc", "h", 48)
        self.assertEqual(self.ask("sweep", "h", "1d", "--force"), {"blocks": 0, "bytes": 0})
        self.refused("published", "sweep", "h", "0")
        for options in (["--force", "--dry-run"], ["--force"]):
            self.assertEqual(self.ask("sweep", "h", "0", *options), {"blocks": 1, "bytes": 64})
        self.assertEqual(self.ask("snapshot", "h")["live_blocks"], 4)

    def test_bash_completes_commands_options_and_names(self):
        def offers(line):
            script = ('source "$0"; COMP_WORDS=("$@"); COMP_CWORD=$(($# - 1)); '
                      '_heapctl heapctl; echo "${COMPREPLY[@]}"')
            bash = self.start("bash", "-c", script, SOURCE / "tools/heapctl.bash", "heapctl",
                              *line.split(" "))
            return bash.communicate()[0].split()

        self.ask("create", "frames")
        self.assertEqual(offers("--json sn"), ["snapshot"])
        self.assertEqual(offers("guest cr"), ["create"])
        self.assertEqual(offers("alloc --align 64 "), ["frames"])
        self.assertEqual(offers("alloc frames "), [])
        self.assertEqual(offers("alloc frames 1 --z"), ["--zero"])
        self.assertEqual(offers("bench --path "), ["socket", "lease"])


class Blocks(DaemonCase):
    def setUp(self):
        super().setUp()
        self.ask("create", "h")

    def test_a_name_stands_for_its_block_until_it_is_removed(self):
        first, second = (self.ask("alloc", "h", size, "--zero")["ref"] for size in (2, 3))
        self.ask("publish", "h", "note", first)
        self.ask("publish", "h", "2027", second)
        self.ask("write", "h", "note", 1, "07")
        self.assertEqual(self.ask("read", "h", "note")["hex"], "0007")
        self.assertEqual(self.ask("query", "h", "2027")["ref"], second)
        self.assertEqual(self.ask("names", "h")["names"],
                         [dict(name="2027", ref=second, requested=3),
                          dict(name="note", ref=first, requested=2)])
        self.ask("unpublish", "h", "note")
        self.refused("not_found", "read", "h", "note")
        self.refused("stale", "publish", "h", "note", first)
        self.assertEqual(self.ask("snapshot", "h")["live_blocks"], 1)

    def test_a_block_keeps_its_bytes_until_it_is_freed(self):
        block = self.ask("alloc", "h", 40, "--zero")
        self.assertEqual((block["size"], block["requested"]), (64, 40))
        self.assertLessEqual({**block, "permissions": "rw"}.items(),
                             self.ask("query", "h", block["ref"]).items())
        self.ask("write", "h", block["ref"], 1, "0xC0 ff EE")
        moved = self.ask("realloc", "h", block["ref"], "1M")
        self.assertEqual(self.ask("read", "h", moved["ref"], 0, 5), {"hex": "00c0ffee00"})
        self.ask("free", "h", int(moved["ref"], 16))
        self.refused("stale", "query", "h", moved["ref"])

    def test_sizes_take_any_spelling(self):
        for size in ["65536", "0x10000", "0X10000", "64K", "64k", "64KiB", "64kib", "065536"]:
            self.assertEqual(self.ask("alloc", "h", size)["requested"], 65536, size)

    def test_the_payload_is_aligned_as_asked(self):
        self.assertEqual((self.ask("alloc", "h", 1, "--align", "2M")["offset"] + 16) % (2 * MIB), 0)
        self.refused("invalid", "alloc", "h", 1, "--align", 48)

    def test_access_outside_the_block_is_refused(self):
        ref = self.ask("alloc", "h", 8)["ref"]
        self.refused("range", "read", "h", ref, 1, 8)
        self.refused("range", "read", "h", ref, 0, "1000T")
        self.refused("range", "write", "h", ref, 8, "00")

    def test_a_read_may_be_larger_than_one_request(self):
        size = 2 * self.ask("status")["max_transfer"] + 1
        ref = self.ask("alloc", "h", size, "--zero")["ref"]
        self.ask("write", "h", ref, size - 1, "ab")
        self.assertTrue(self.ask("read", "h", ref, 0, size)["hex"] == "00" * (size - 1) + "ab")

    def test_the_quota_binds_unless_another_is_asked_for(self):
        self.refused("quota", "alloc", "h", "64M")
        self.ask("--quota", "65M", "alloc", "h", "64M")


class Snapshots(DaemonCase):
    def test_schema_1_covers_the_committed_extent(self):
        self.tenant("h", "tenant", 100, "latest")
        orphan = self.ask("alloc", "h", 20000)
        for _ in range(17):
            self.ask("free", "h", self.ask("alloc", "h", 1000)["ref"])
        snapshot = self.ask("snapshot", "h")
        blocks, buckets = snapshot["blocks"], snapshot["buckets"]

        self.assertEqual(list(snapshot), """schema heap instance time_us
            reserved committed resident metadata_size
            alignment header_size guard_size min_block live_blocks live_bytes requested_bytes
            total_allocs total_frees block_count buckets blocks""".split())
        self.assertEqual([list(one) for one in buckets], [["size", "length", "cap", "active"]] * 51)
        self.assertEqual([block["offset"] for block in blocks] + [snapshot["committed"]],
                         [snapshot["metadata_size"]] + [b["offset"] + b["size"] for b in blocks])
        self.assertEqual({block["state"] for block in blocks}, {"free", "live", "cached", "leased"})
        for block in blocks:
            if block["state"] == "cached":
                self.assertEqual(buckets[block["bucket"]]["size"], block["size"])
            else:
                self.assertEqual(block["bucket"], -1)
        self.assertEqual((snapshot["block_count"], snapshot["live_blocks"],
                          snapshot["requested_bytes"]), (len(blocks), 102, 80000))
        self.assertEqual([(b["name"], b["holders"]) for b in blocks if "name" in b],
                         [("latest", 1)])
        self.assertEqual([b["ref"] for b in blocks if b.get("orphan")], [orphan["ref"]])

    def test_people_get_a_long_list_of_blocks_only_if_they_ask(self):
        self.tenant("h", "tenant", 100)
        self.assertNotIn("OFFSET", self.heapctl("snapshot", "h").stdout)
        listed = self.heapctl("snapshot", "h", "--blocks").stdout
        self.assertEqual(len(re.findall(r"^ *\d+ +128 +100  live ", listed, re.M)), 100)

    def test_a_debug_heap_reports_leaks_by_allocation_id(self):
        self.ask("create", "h", "--debug")
        self.ask("free", "h", self.ask("alloc", "h", 1)["ref"])
        self.tenant("h", "leaky", 3)
        report = self.ask("leaks", "h")
        self.assertEqual([(block["alloc_id"], block["label"]) for block in report["blocks"]],
                         [(2, "leaky"), (3, "leaky"), (4, "leaky")])
        self.assertEqual(report["requested_bytes"], 300)
        self.assertEqual(self.ask("leaks", "h", "--after", 3)["live_blocks"], 1)

    def test_an_overrun_fails_validation_and_is_marked(self):
        self.ask("create", "h", "--debug")
        tenant = self.tenant("h", "careless", 2)
        self.ask("validate", "h")
        print(file=tenant.stdin, flush=True)
        tenant.stdout.readline()
        self.refused("guard", "validate", "h")
        blocks = self.ask("snapshot", "h")["blocks"]
        self.assertEqual([block["alloc_id"] for block in blocks if block.get("damaged")], [2])


if __name__ == "__main__":
    unittest.main()
