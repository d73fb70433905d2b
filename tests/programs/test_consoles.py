"""The guest commands on a machine that has an identity, banks and mirrors; see console.c."""

import json
import socket
import struct
import subprocess
import unittest
from pathlib import Path

from guest_case import GuestTest
from private_daemon import PATIENCE, wait_until

VALUES = """# What we know so far
timer       0x0         u8
'max HP'    wram:0x10   u16be  999
gold        [0x20]+2    u16    500
slot        sram:0x1fff u8     7
"""


class Console(GuestTest):
    def play(self, cpu="6502", order="little", state="running"):
        self.assertEqual(self.start("console", cpu, order, state).stdout.readline(), "ready\n")

    def test_listings_show_the_identity_and_the_banks(self):
        self.play("m68k", "big")
        identity = dict(system="toy", emulator="console", content="crc32:1234", cpu="m68k",
                        byte_order="big")
        self.assertLessEqual(identity.items(), self.ok("info c").items())
        self.assertLessEqual(identity.items(), self.ask("ls")["spaces"][0].items())
        self.assertEqual({bank["name"]: bank["size"] for bank in self.ok("banks c")["banks"]},
                         dict(wram=0x600, sram=0x2000, rom=0x1000))

    def test_values_and_pointers_follow_the_byte_order(self):
        self.play("m68k", "big")
        self.assertEqual(self.ok("write c 0x12 0x104 --type u32")["hex"], "00000104")
        self.assertEqual(self.ok("write c [0x12] 1 --type u16le"), dict(address=0x104, hex="0100"))
        self.assertEqual(self.ok("scan c 0x104")["matches"], [dict(address=0x12, value=0x104)])

    def test_a_bank_is_reached_by_name_up_to_its_length(self):
        self.play()
        place = dict(bank="sram", offset=0x1ffe, hex="1008")
        self.assertEqual(self.ok("write c sram:0x1ffe 1008"), place)
        self.assertEqual(self.ok("hexdump c sram:0x1ffe 2"), place)
        self.assertEqual(self.ok("read c [SRAM:0x1ffe]+1 1")["address"], 0x811)
        self.ok("dump c file rom:0 5")
        self.assertEqual(Path("file").read_text(), "title")
        self.assertEqual(self.ok("query c rom:9")["base"], 0x8000)
        self.fails("query c sram:0", "fault", "not mapped")
        self.fails("read c wram:0x5ff 2", "fault")
        self.fails("read c vram:0 1", "not_found", "vram")

    def test_a_scan_finds_each_byte_once_wherever_it_is(self):
        self.play()
        self.ok("write c 0x5fd 563412")
        self.ok("write c sram:0xfff 563412")
        self.assertEqual(self.ok("scan c 563412 --type bytes")["matches"],
                         [dict(address=0x5fd, hex="563412"),
                          dict(bank="sram", offset=0xfff, hex="563412")])
        self.assertEqual(self.ok("scan c unchanged")["count"], 2)
        self.assertEqual(self.ok("scan c 0x1234 --type u16 --in wram")["matches"],
                         [dict(bank="wram", offset=0x5fe, value=0x1234)])
        self.assertEqual(self.ok("scan c any --type u16")["count"], 0x5ff + 0x1fff)
        self.assertEqual(self.ok("scan c any --type u8 --in 0x500..0x8ff")["count"], 0x200)

    def test_diff_and_citra_see_mappings_of_less_than_a_page(self):
        self.play()
        self.ok("pause c")
        self.ok("save c before")
        self.ok("write c 0x5ff aa")
        self.assertEqual([change["address"] for change in self.ok("diff before c")["changes"]],
                         [0x5ff, 0xdff])
        _, answer = self.tool("serve-citra", "c", "--port", 0)
        with socket.socket(type=socket.SOCK_DGRAM) as link:
            link.settimeout(PATIENCE)
            link.sendto(struct.pack("<6I", 2, 1, 1, 8, 0x5ff, 0x802), ("127.0.0.1", answer["port"]))
            reply = link.recv(4096)[16:]
        self.assertEqual(reply[:2] + reply[-2:], b"\xaa\0\xaa\0")

    def test_an_idle_emulator_is_shown_as_such_and_can_be_watched(self):
        self.play(state="idle")
        wait_until(lambda: self.ok("info c")["idle"])
        self.ok("write c 4 09")
        _, first = self.tool("watch", "c", "4", "--type", "u8")
        self.assertEqual(first["values"], [dict(address=4, value=9)])

    def test_one_file_serves_watch_and_freeze_however_it_was_saved(self):
        self.play()
        self.ok("write c 0x20 0x100 --type u16")
        Path("values").write_text("\ufeff" + VALUES.replace("\n", "\r\n\r\n"))
        freeze, answer = self.tool("freeze", "c", "--file", "values")
        self.assertEqual([value["name"] for value in answer["values"]], ["max HP", "gold", "slot"])
        self.ok("write c 0x20 0x8000 --type u16")  # Gold is now in the ROM, and cannot be written.
        self.ok("write c 0x10 0000")
        wait_until(lambda: self.ok("read c 0x10 2")["hex"] == "03e7")
        self.ok("write c 0x20 0x200 --type u16")
        wait_until(lambda: self.ok("read c 0x202 --type u16")["value"] == 500)
        watch, first = self.tool("watch", "c", "--file", "values")
        self.assertEqual(first["values"][1:],
                         [dict(name="max HP", bank="wram", offset=0x10, value=999),
                          dict(name="gold", address=0x202, value=500),
                          dict(name="slot", bank="sram", offset=0x1fff, value=7)])
        self.assertNotEqual(json.loads(watch.stdout.readline())["values"][0], first["values"][0])
        self.stop(freeze)

    def test_a_bad_line_is_named_and_nothing_is_written(self):
        self.play()
        for line, error, cause in [("lives", "usage", "NAME ADDR"), ("a 1 u8 256", "usage", "256"),
                                   ("a 1 u9", "usage", "u9"), ("a's 1", "usage", "quote"),
                                   ("a x:1 1", "not_found", "bank"), ("a 0x700 1", "fault", "700")]:
            Path("values").write_text(f"good 0x10 u8 5\r\n\r\n{line}\r\n")
            self.assertRegex(self.refused(error, "guest", "freeze", "c", "--file", "values"),
                             f"^values:3: .*{cause}")
        self.assertEqual(self.ok("read c 0x10 1")["hex"], "00")

    def gdb(self):
        return self.start("gdb-multiarch", "-nx", "-batch", "-ex", "set remotetimeout 100", "-ex",
                          "target remote | heapctl guest gdb c", "-ex", "show architecture", "-ex",
                          "x/s 0x8000", stderr=subprocess.STDOUT).communicate()[0]

    def test_gdb_is_told_the_cpu(self):
        self.play("mips")
        self.assertRegex(self.gdb(), '(?s)currently "mips.*"title"')

    def test_gdb_is_told_that_it_has_no_cpu_for_a_guest(self):
        self.play("6502")
        self.assertRegex(self.gdb(), r'(?s)no CPU for this guest \(6502\).*"title"')


if __name__ == "__main__":
    unittest.main()
