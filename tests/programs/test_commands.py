"""The guest commands, on a space that has no emulator."""

import json
import os
import select
import signal
import socket
import struct
import subprocess
import unittest
from pathlib import Path

from guest_case import ARM, DATA, FORMATS, HEAP, TEXT, SpaceTest, command
from private_daemon import PATIENCE, needs_root, wait_until


class Spaces(SpaceTest):
    def test_control_and_query_give_the_guests_registers(self):
        self.assertEqual(self.ok("control s 3 0 0 12K 3"),
                         dict(result=0, address=HEAP, unsupported=False))
        self.assertEqual(self.ok("query s 0x08002000"),
                         dict(result=0, base=DATA, size=0x4000, permissions=3, state=5, flags=0))
        self.assertEqual(self.ok("control s 3 1 0 4K 3"),
                         dict(result=0xE0E01BF1, address=0, unsupported=False))
        self.assertEqual(self.ok("control s 4 0 0 4K 3"),
                         dict(result=0xE0E01BEE, address=0, unsupported=True))
        info = self.ok("info s")
        self.assertEqual([info[key] for key in ("limit", "used", "requests", "failures")],
                         [64 << 20, 48 << 10, 4, 2])

    def test_maps_reads_like_proc(self):
        rows = [line.split() for line in self.prose("maps", "s").splitlines()]
        self.assertEqual([row[:2] + row[3:] for row in rows[:3]],
                         [["00100000-00101000", "r-x", "code", "text"],
                          ["08000000-08001000", "rw-", "private", "data"],
                          ["0fffc000-10000000", "rw-", "locked", "stack"]])
        self.assertEqual([f"{mapping['address']:08x}" for mapping in self.ok("maps s")["mappings"]],
                         [row[0][:8] for row in rows])

    def test_bad_layouts_are_refused(self):
        for option in ("--text 5", "--text 0x100000000:4K", "--data 0:4G", "--bss 4G",
                       "--profile wii"):
            self.fails(f"create t {option}", "usage", option.split()[0])
        self.fails("create t --text 0x100010:4K", "invalid", "text")
        self.fails("create s", "exists")
        self.fails("info t", "not_found")

    def test_every_format_loads_the_same_program(self):
        for index, ending in enumerate((".elf", ".ncch", "-packed.ncch", ".cia")):
            self.assertEqual(self.ok(f"load p{index} '{ARM}/reference{ending}'")["entry"], TEXT)
            self.addCleanup(self.ok, f"destroy p{index}")
            self.assertEqual(self.ok(f"read p{index} {DATA} 4K")["hex"], "ff" * 8 + "00" * 4088)
            self.assertEqual(self.ok(f"diff p0 p{index}")["count"], 0)

    def test_a_cut_file_leaves_no_space(self):
        Path("cut").write_bytes(Path(ARM, "reference.ncch").read_bytes()[:-1])
        self.fails("load t cut", "format", "the file is cut")
        self.fails("info t", "not_found")


class Memory(SpaceTest):
    def test_access_is_all_or_nothing_under_the_guests_permissions(self):
        self.ok(f"write s {HEAP - 2} AbCd")
        self.fails(f"write s {HEAP - 2} 11223344", "fault")
        self.fails(f"read s {HEAP - 2} 4", "fault")
        self.fails(f"read s {DATA} 4G", "fault")
        self.assertEqual(self.ok(f"read s {HEAP - 2} 2")["hex"], "abcd")

    def test_only_a_forced_write_patches_code(self):
        before = self.ok("info s")["exec_generation"]
        self.fails(f"write s {TEXT} 01", "fault")
        self.ok(f"write s {TEXT} 02 --force")
        self.assertEqual(self.read(TEXT, 1), "02")
        self.assertGreater(self.ok("info s")["exec_generation"], before)

    def test_typed_values_are_little_endian_and_exact_at_their_limits(self):
        for name, value in [("u8", 255), ("i8", -128), ("u16", 0x1234), ("i16", -2), ("f32", 0.1),
                            ("u32", 2**32 - 1), ("i32", 2**31 - 1), ("u64", 2**64 - 1),
                            ("i64", -2**63), ("f64", -1 / 3)]:
            self.ok(f"write s {DATA + 1} {value} --type {name}")
            self.assertEqual(self.ok(f"read s {DATA + 1} --type {name.upper()}"),
                             dict(address=DATA + 1, value=value,
                                  hex=struct.pack("<" + FORMATS[name], value).hex()))

    def test_a_value_that_does_not_fit_is_refused(self):
        for name, value in [("u8", 256), ("u8", -1), ("i8", 128), ("i8", -129), ("u32", 1.5),
                            ("u64", 2**64), ("f32", 1e39), ("f64", "1x")]:
            self.fails(f"write s {DATA} {value} --type {name}", "usage", name)

    def test_pointer_chains_are_followed(self):
        self.ok(f"write s {DATA} {DATA + 0x100} --type u32")
        self.ok(f"write s {DATA + 0x144} {DATA + 0x208} --type u32")
        self.ok(f"write s '[ [{DATA:#x}] + 0x44 ]-8' 2a")
        self.assertEqual(self.read(DATA + 0x200, 1), "2a")
        self.fails(f"read s [[{DATA}+4]] 1", "fault")
        for text in ("[1", "1]", "[]", "1+", "0x100000000", "[" * 16 + "1" + "]" * 16):
            self.fails(f"read s {text} 1", "usage", "ADDR")

    def test_a_hex_dump_shows_only_printable_text(self):
        self.ok(f"write s {DATA} " + b"Hi\x1b".hex())
        self.assertEqual(self.prose("hexdump", "s", str(DATA), "18").split("\n"),
                         ["08000000  48 69 1b" + " 00" * 13 + "  |Hi" + "." * 14 + "|",
                          "08000010  00 00" + "   " * 14 + "  |..|", ""])

    def test_a_dump_replaces_its_file_only_if_it_succeeds(self):
        self.ok(f"write s {DATA + 4} c0ffee")
        self.ok(f"dump s part {DATA + 4} 3")
        self.fails(f"dump s part {DATA} 8K", "fault")
        self.assertEqual(Path("part").read_bytes().hex(), "c0ffee")
        self.assertEqual(sorted(os.listdir()), ["heapd.conf", "heapd.sock", "part"])
        self.assertEqual(self.ok("dump s whole")["bytes"], 36 << 10)
        with open("whole", "rb") as file:
            file.seek(DATA + 4)
            self.assertEqual(file.read(3).hex(), "c0ffee")

    def test_output_through_a_link_replaces_the_file_that_it_names(self):
        os.mkdir("far")
        os.symlink("far/file", "link")
        self.ok(f"dump s link {DATA} 3")
        self.fails(f"dump s link {DATA} 8K", "fault")
        self.assertEqual((Path("far/file").read_bytes(), os.stat("far/file").st_mode & 0o777,
                          os.listdir("far"), os.readlink("link")),
                         (bytes(3), 0o600, ["file"], "far/file"))
        os.symlink("loop", "loop")
        self.fails(f"dump s loop {DATA} 3", "system", "symbolic links")

    def test_a_command_that_is_killed_while_it_writes_leaves_nothing(self):
        os.mkdir("out")
        scan = self.start(*command("scan", "s", "any", "--state", "out/state", "--limit", 9999))
        scan.stdout.read(1)  # Its answer cannot fit in the pipe, so it stays at work.
        scan.send_signal(signal.SIGINT)
        self.assertEqual((scan.wait(PATIENCE), os.listdir("out")), (-signal.SIGINT, []))

    def test_commands_that_run_until_stopped_end_when_their_output_fails(self):
        for words in (["watch", "s", DATA], ["freeze", "s", DATA, 1],
                      ["serve-citra", "s", "--port", 0]):
            with open("/dev/full", "w") as full:
                tool = self.start(*command(*words), stdout=full, stderr=subprocess.PIPE)
            self.assertEqual(tool.wait(PATIENCE), 1)
            self.assertIn("standard output", tool.stderr.read())

    def test_closed_standard_streams_stay_apart_from_the_heap(self):
        tool = self.start("sh", "-c", "exec heapctl batch >&- 2>&-")
        wait_until(lambda: all(Path(f"/proc/{tool.pid}/fd/{fd}").is_char_device()
                               for fd in (1, 2)))
        tool.communicate(f"guest write s {DATA} 01\n")
        self.assertEqual((tool.returncode, self.read(DATA, 2)), (1, "0100"))

    def test_watch_reports_changes_and_a_chain_that_breaks(self):
        self.ok(f"write s {DATA} {DATA + 8} --type u32")
        watch, first = self.tool("watch", "s", f"[{DATA}]", "--type", "i16", "--count", 3)
        self.assertEqual(first["values"], [dict(address=DATA + 8, value=0)])
        self.ok(f"write s {DATA + 8} ff")
        self.assertEqual(json.loads(watch.stdout.readline())["values"][0]["value"], 255)
        self.ok(f"write s {DATA + 3} 00")
        self.assertEqual(json.loads(watch.stdout.readline())["values"], [{}])
        self.assertEqual(watch.wait(PATIENCE), 0)

    def test_diff_names_each_change_and_restore_undoes_them(self):
        self.ok("control s 3 0 0 12K 3")
        self.ok("save s before")
        self.ok(f"write s {HEAP - 1} 0102")
        self.ok(f"control s 6 {HEAP + 0x1000} 0 4K 1")
        self.ok(f"control s 1 {HEAP + 0x2000} 0 4K 0")
        self.ok("control s 0x10003 0 0 8K 3")
        self.assertEqual(self.ok("diff before s")["changes"], [
            dict(address=HEAP + 0x1000, size=0x1000, change="attributes"),
            dict(address=HEAP + 0x2000, size=0x1000, change="unmapped"),
            dict(address=0x14000000, size=0x2000, change="mapped"),
            dict(address=HEAP - 1, size=2, change="bytes", before="0000", after="0102")])
        Path("cut").write_bytes(Path("before").read_bytes()[:-1])
        self.fails("restore s cut", "format")
        self.assertEqual(self.ok("diff before s --limit 0")["count"], 4)
        self.ok("restore s before")
        self.assertEqual(self.ok("diff before s")["count"], 0)


def packet(body):
    return f"${body}#{sum(body.encode()) % 256:02x}"


class Bridges(SpaceTest):
    def converse(self, text):
        return subprocess.check_output(command("gdb", "s"), input=text, text=True, timeout=PATIENCE)

    def test_gdb_gets_an_answer_to_every_packet(self):
        talk = [("?", "S05"), ("g", "00" * 68), ("qAttached", "1"), ("vMustReplyEmpty", ""),
                ("M8000ffe,2:abcd", "OK"), ("m8000ffe,4", "abcd"), ("m8001000,4", "E0e"),
                ("M8000fff,2:0000", "E0e"), ("M8000000,2:00", "E01"), ("m108000000,1", "E0e"),
                ("Z0,100000,4", "E01"), ("qXfer:features:read:target.xml:1,3", "mtar"), ("D", "OK")]
        self.assertEqual(self.converse("".join(packet(asked) + "+" for asked, _ in talk)),
                         "".join("+" + packet(answer) for _, answer in talk))

    def test_gdb_is_asked_to_repeat_a_damaged_packet(self):
        self.assertEqual(self.converse("$?#00" + packet("m" * 20000) + packet("c") + "\x03-"),
                         "--+" + packet("S02") * 2)

    def citra(self, *options):
        server, answer = self.tool("serve-citra", "s", "--port", 0, *options)
        self.addCleanup(self.stop, server)
        self.link = self.enterContext(socket.socket(type=socket.SOCK_DGRAM))
        self.link.settimeout(PATIENCE)
        self.link.connect(("127.0.0.1", answer["port"]))
        self.assertIn(f"0100007F:{answer['port']:04X}", Path("/proc/net/udp").read_text())

    def request(self, kind, first, second, data=b"", version=1):
        self.link.send(struct.pack("<6I", version, 77, kind, 8 + len(data), first, second) + data)
        reply = self.link.recv(65536)
        self.assertEqual(struct.unpack("<4I", reply[:16]), (version, 77, kind, len(reply) - 16))
        return reply[16:]

    def test_citra_scripts_read_and_may_not_write(self):
        self.citra()
        self.ok(f"write s {DATA} 0102")
        self.assertEqual(self.request(2, DATA, 1, b"x"), b"")
        self.assertEqual(self.request(1, DATA - 2, 4), b"\0\0\1\2")
        self.assertEqual(self.request(1, 0xFFFFFFFF, 32768, version=2), bytes(32768))
        self.assertEqual(self.request(3, 0, 2**31 - 1), struct.pack("<IIQ8s", 1, 1, 0, b"s"))
        self.assertEqual(self.request(3, 1, 2**31 - 1), bytes(4))
        self.assertEqual(self.request(4, 0, 0), b"\1\0\0\0")
        self.assertEqual(self.request(4, 1, 1), b"")

    def strangers_write(self):
        """Sends a write from a socket that another user has made, and waits until it is handled."""
        os.seteuid(4242)
        try:
            stranger = self.enterContext(socket.socket(type=socket.SOCK_DGRAM))
        finally:
            os.seteuid(0)
        stranger.sendto(struct.pack("<6I", 1, 1, 2, 9, DATA, 1) + b"x", self.link.getpeername())
        return self.request(1, DATA, 1), bool(select.select([stranger], [], [], 0)[0])

    @needs_root
    def test_citra_ignores_other_users_unless_told_otherwise(self):
        self.citra("--allow-writes")
        self.assertEqual(self.strangers_write(), (b"\0", False))
        self.citra("--allow-writes", "--any-user")
        self.assertEqual(self.strangers_write(), (b"x", True))

    def test_citra_scripts_write_when_allowed_and_nonsense_changes_nothing(self):
        self.citra("--allow-writes")
        self.request(2, TEXT, 2, b"ok")
        self.link.send(b"short")
        self.link.send(struct.pack("<6I", 1, 5, 2, 9, TEXT, 1) + b"no")
        for arguments in [(0, 0, 0), (1, TEXT, 1025), (1, TEXT, 1, b"", 3), (2, TEXT, 2, b"n")]:
            self.assertEqual(self.request(*arguments), b"")
        self.assertEqual(self.request(1, TEXT, 2), b"ok")


if __name__ == "__main__":
    unittest.main()
