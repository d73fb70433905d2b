"""The toy game under the example emulator, with real tools attached to it."""

import json
import re
import signal
import socket
import struct
import subprocess
import unittest
from pathlib import Path

from guest_case import ARM, GuestTest
from private_daemon import PATIENCE, wait_until

HEALTH, GOLD, LEDGER = (f"[0x08000000]+{offset}" for offset in (0x44, 0x48, 0x4C))
HURT = 0x00100040  # sub r0, r0, #1
HEAL = 0xE2800005  # add r0, r0, #5


class Game(GuestTest):
    def play(self, *options):
        argv = ["emulator", "--space", "game", *options, f"{ARM}/game.elf"]
        self.addCleanup(wait_until, lambda: not self.answer("info game")["ok"])
        self.emulator = self.start(*argv, stdout=self.enterContext(open("screen", "w")))
        wait_until(lambda: "gold" in Path("screen").read_text())

    def screen(self):
        """The health and the gold that the player saw in each frame so far."""
        shown = re.findall(r"health (\d{6})  gold (\d{6})", Path("screen").read_text())
        return [(int(health), int(gold)) for health, gold in shown]

    def health(self):
        return self.screen()[-1][0]

    def step(self, frames):
        self.ok(f"step game {frames}")
        return self.screen()[-frames:]

    def gdb(self, *commands):
        argv = ["gdb-multiarch", "-nx", "-batch", f"{ARM}/game.elf"]
        for line in ("set remotetimeout 100", "target remote | heapctl guest gdb game", *commands):
            argv += ["-ex", line]
        return self.start(*argv, stdin=subprocess.PIPE, stderr=subprocess.STDOUT)

    def find_health(self):
        self.ok("scan game any")
        self.step(2)
        self.assertGreater(self.ok("scan game changed")["count"], 1)
        self.step(1)
        self.ok("scan game less")
        (match,) = self.ok(f"scan game {self.health()} --narrow")["matches"]
        return match["address"]

    def check_freeze(self, address):
        freezer, _ = self.tool("freeze", "game", address, 500)
        for _ in range(3):
            self.assertEqual(self.step(1)[0][0], 499)
            wait_until(lambda: self.ok(f"read game {HEALTH} --type u32")["value"] == 500)
        return freezer

    def check_patch(self):
        health = self.step(1)[0][0]
        self.ok(f"write game {HURT} {HEAL} --type u32 --force")
        self.assertEqual([shown for shown, _ in self.step(2)], [health + 5, health + 10])

    def check_replay(self):
        self.ok("save game start")
        first = self.step(10)
        self.ok("save game end")
        self.check_patch()
        self.ok("restore game start")
        self.assertGreater(self.ok("diff end game")["changed_bytes"], 0)
        self.assertEqual(self.step(10), first)
        self.assertEqual(self.ok("diff end game"),
                         dict(changes=[], count=0, changed_bytes=0, emulator_state_changed=False))

    def citra_read(self, port, address):
        with socket.socket(type=socket.SOCK_DGRAM) as link:
            link.settimeout(PATIENCE)
            link.sendto(struct.pack("<6I", 1, 1, 1, 8, address, 4), ("127.0.0.1", port))
            return struct.unpack("<5I", link.recv(64))[4]

    def test_all_the_tools_work_while_attached_at_once(self):
        self.play()
        pauser, _ = self.tool("pause", "game")
        watcher, _ = self.tool("watch", "game", HEALTH)
        server, listening = self.tool("serve-citra", "game", "--port", 0)
        debugger = self.gdb("shell touch attached; read line", "x/wd 0x08001044", "x/i hurt",
                            "info symbol $pc", "detach")
        wait_until(Path("attached").exists)

        address = self.find_health()
        self.assertEqual(address, self.ok(f"read game {HEALTH} 4")["address"])
        self.check_replay()
        self.check_patch()
        self.ok(f"write game {HURT} 0xe2400001 --type u32 --force")
        freezer = self.check_freeze(address)

        self.assertEqual(self.citra_read(listening["port"], address), 500)
        while json.loads(watcher.stdout.readline())["values"][0]["value"] != 500:
            pass
        session, _ = debugger.communicate("\n", PATIENCE)
        self.assertRegex(session, r"0x8001044:\s+500\n.*<hurt>:\s+sub\s+r0, r0, #1\nframe \+ ")
        for tool in (freezer, watcher, server):
            self.stop(tool)

        self.ok("resume game")
        self.assertEqual(pauser.wait(PATIENCE), 0)
        wait_until(lambda: self.health() < 497)

    def test_a_batch_never_sees_the_books_unbalanced(self):
        self.play("--fast", "--slice", "5")
        watcher, _ = self.tool("watch", "game", GOLD, LEDGER)
        for _ in range(300):
            gold, ledger = json.loads(watcher.stdout.readline())["values"]
            self.assertEqual(gold["value"], ledger["value"])

    def test_a_pause_ends_with_its_tool(self):
        self.play()
        pauser, paused = self.tool("pause", "game")
        self.assertEqual(self.ok("step game 3"), dict(frame=paused["frame"] + 3, paused=True))
        self.assertEqual(len(self.screen()), paused["frame"] + 3)
        pauser.kill()
        wait_until(lambda: len(self.screen()) > paused["frame"] + 3)

    def test_gdb_continues_and_interrupts_and_plants_no_breakpoint(self):
        self.play()
        debugger = self.gdb("break *hurt", "continue", "delete", "set *(int *)0x08001044 = 50000",
                            "continue", "print *(int *)0x08001044 < 50000", "detach")
        wait_until(lambda: 10000 < self.health() < 49995)
        debugger.send_signal(signal.SIGINT)
        session, _ = debugger.communicate("", PATIENCE)
        self.assertRegex(session, r"(?s)Cannot insert breakpoint.*SIGINT.*\$1 = 1")
        self.assertIsNone(self.emulator.poll())

    def test_tools_say_when_the_game_has_ended(self):
        self.play()
        tools = [self.tool(*words)[0] for words in [
            ("watch", "game", "0x08000000"), ("freeze", "game", HEALTH, 5), ("pause", "game"),
            ("serve-citra", "game", "--port", 0)]]
        self.emulator.kill()
        for tool in tools:
            last = json.loads(tool.communicate(timeout=PATIENCE)[0])
            self.assertEqual((tool.returncode, last["error"]), (1, "ended"), tool.args)


if __name__ == "__main__":
    unittest.main()
