"""Tools on tiny games, under the real RetroArch and Debian's cores."""

import hashlib
import itertools
import json
import os
import random
import shutil
import subprocess
import sys
import unittest
from dataclasses import dataclass
from pathlib import Path

import heapd
from private_daemon import PATIENCE, DaemonCase, end, wait_until

GAME_FILES = Path(os.environ["HEAPD_BUILD_DIR"]) / "games"
CORES = Path(os.environ["CORES_DIR"])
WRITES = 10_000
UNTHROTTLED = {"vrr_runloop_enable": "false", "video_vsync": "false", "audio_sync": "false"}
RUN_AHEAD = {"run_ahead_enabled": "true", "run_ahead_frames": "2",
             "run_ahead_secondary_instance": "false"}
SECOND_INSTANCE = {**RUN_AHEAD, "run_ahead_secondary_instance": "true"}
# With these, a state is saved on the game's thread, and its file shows when it is complete.
PLAIN_STATES = {"savestate_file_compression": "false", "threaded_data_runloop_enable": "false"}
END_OF_STATE = b"END \0\0\0\0"


@dataclass(frozen=True, repr=False)
class Game:
    core: str
    file: str
    system: str
    health: int  # its address
    mirror: int  # another address of it, if there is one
    save: int  # the address of 8 KiB of save RAM
    spare: tuple[range, ...]  # RAM that the game leaves alone

    def __repr__(self) -> str:
        return f"{self.file} on {self.core}"


GBA = Game("mgba", "tiny.gba", "gba", 0x02000100, 0x02fc0100, 0x0e000000,
           (range(0x02001000, 0x02004000),))
GBC = Game("mgba", "tiny.gbc", "gb", 0xc010, 0xc010, 0xa000,
           (range(0xc100, 0xe000), range(0x10000, 0x11000)))
GB = Game("gambatte", "tiny.gb", "gb", 0xc010, 0xc010, 0xa000, (range(0xc100, 0xe000),))
NES = Game("nestopia", "tiny.nes", "nes", 0x10, 0x1810, 0x6000,
           (range(0x20, 0x1f0), range(0x200, 0x800)))
SNES = Game("bsnes_mercury_performance", "tiny.sfc", "snes", 0x7e0010, 0xbf0010, 0x700000,
            (range(0x7f0000, 0x7f3000),))
GAMES = GBA, GBC, GB, NES, SNES
# mGBA closes standard input when it loads a Game Boy game, so RetroArch then takes no commands.
OBEDIENT_GAMES = GBA, GB, NES, SNES


class RetroArch:
    """It has no screen, and a home of its own in which heapctl has set the game's core up."""

    def __init__(self, case: DaemonCase, game: Game, space: str, settings: dict[str, str]) -> None:
        self.home = case.folder / f"home of {space}"
        self.log, self.save_file = self.home / "log", self.home / "tiny.srm"
        self.home.mkdir()
        for file in (GAME_FILES / game.file, CORES / f"{game.core}_libretro.so"):
            (self.home / file.name).symlink_to(file)
        # Debian's .info files keep Nestopia and bsnes from running ahead.
        (self.home / f"{game.core}_libretro.info").write_text('savestate = "true"\n')
        folders = dict.fromkeys(("libretro_directory", "libretro_info_path", "cache_directory",
                                 "savefile_directory", "savestate_directory"), str(self.home))
        config = self.home / "retroarch.cfg"
        config.write_text("".join(f'{key} = "{value}"\n' for key, value in
                                  (folders | settings).items())
                          + (GAME_FILES / "no-screen.cfg").read_text())
        (entry,) = case.ask("retroarch", "install", "--config", config)["cores"]
        with self.log.open("w") as log:
            self.process = case.start(
                "retroarch", "--verbose", "--config", config, "-L", self.home / entry["file"],
                self.home / game.file, stdout=log, stderr=subprocess.STDOUT,
                env={"HOME": str(self.home), "TMPDIR": str(self.home), "HEAPD_SPACE": space,
                     "HEAPD_SOCKET": case.socket_path, "PATH": os.environ["PATH"]})

    def tell(self, command: str) -> None:
        print(command, file=self.process.stdin, flush=True)

    def quit(self) -> int:
        """With run-ahead, RetroArch ignores QUIT. It saves on this signal just the same."""
        self.process.terminate()
        return int(self.process.wait(PATIENCE))


class Session:
    """A game that has begun to count, and a tool's handle of its space."""

    def __init__(self, case: "RetroArchTest", game: Game, settings: dict[str, str]) -> None:
        self.game, self.name = game, game.file.replace(".", "-")
        self.retroarch = RetroArch(case, game, self.name, settings)
        wait_until(lambda: self.has_begun(case))
        self.space = case.client.attach(self.name)

    def has_begun(self, case: "RetroArchTest") -> bool:
        if self.retroarch.process.poll() is not None:
            case.fail(self.retroarch.log.read_text())
        return any(info.name == self.name and info.frame > 4 for info in case.client.spaces())

    def health(self) -> int:
        return int(self.space.load(self.game.health, "H"))

    def play(self, frames: int) -> None:
        last = self.space.info().frame + frames
        wait_until(lambda: self.space.info().frame >= last)

    def memory(self) -> dict[str, str]:
        return {bank.name: hashlib.sha256(bank.read(0, bank.size)).hexdigest()
                for bank in self.space.banks()}


class RetroArchTest(DaemonCase):
    def setUp(self) -> None:
        super().setUp()
        self.client = self.enterContext(heapd.connect())


class Tools(RetroArchTest):
    def test_every_tool_works_on_every_core(self) -> None:
        for game in GAMES:
            with self.subTest(game):
                session = Session(self, game, {})
                self.assertEqual(session.space.info().identity.system, game.system)
                session.space.pause()
                self.check_scan_and_write(session)
                self.check_freeze(session)
                self.check_replay(session)
                self.check_rewind(session)
                session.space.resume()
                session.play(2)
                self.assertEqual(session.retroarch.quit(), 0)

    def check_scan_and_write(self, session: Session) -> None:
        session.space.store(session.game.health, 31000, "H")
        self.ask("guest", "scan", session.name, "any", "--type", "u16", "--limit", 0)
        self.ask("guest", "step", session.name, 3)
        self.ask("guest", "scan", session.name, "less", "--limit", 0)
        (match,) = self.ask("guest", "scan", session.name, 30997, "--narrow")["matches"]
        self.ask("guest", "write", session.name, match["address"], 500, "--type", "u16")
        session.space.step()
        self.assertEqual(session.health(), 499)
        self.assertEqual(session.space.load(session.game.mirror, "H"), 499)

    def check_freeze(self, session: Session) -> None:
        freeze = self.start("heapctl", "--json", "guest", "freeze", session.name,
                            session.game.health, 700, "--type", "u16")
        self.assertTrue(json.loads(freeze.stdout.readline())["ok"])
        for _ in range(2):
            session.space.step()
            wait_until(lambda: session.health() == 700)
        end(freeze)

    def check_replay(self, session: Session) -> None:
        self.ask("guest", "save", session.name, "start")
        at_start = session.memory()
        session.space.step(5)
        at_end = session.memory()
        self.assertNotEqual(at_start, at_end)
        session.space.store(session.game.save, session.space.load(session.game.save) ^ 1)
        self.ask("guest", "restore", session.name, "start")
        self.assertEqual(session.memory(), at_start)
        session.space.step(5)
        self.assertEqual(session.memory(), at_end)

    def check_rewind(self, session: Session) -> None:
        health = session.health()
        with session.space.rewind(16 << 20) as ring:
            for _ in range(4):
                ring.push()
                session.space.step()
            ring.restore(2)
        session.space.step()
        self.assertEqual(session.health(), health - 2)

    def test_tools_hear_of_the_players_resets_and_states_and_checkpoints_outlast_them(self) -> None:
        for game in OBEDIENT_GAMES:
            with self.subTest(game):
                session = Session(self, game, PLAIN_STATES | UNTHROTTLED)
                checkpoint = session.space.save()
                session.retroarch.tell("SAVE_STATE")
                state = session.retroarch.home / "tiny.state"
                wait_until(lambda: state.exists() and state.read_bytes().endswith(END_OF_STATE))
                session.retroarch.tell("RESET")
                wait_until(lambda: session.space.info().resets == 1)
                session.play(3)
                session.retroarch.tell("LOAD_STATE")
                wait_until(lambda: session.space.info().loads == 1)
                with session.space.paused():
                    session.space.restore(checkpoint)
                    self.assertEqual(session.health().to_bytes(2, "little"),
                                     checkpoint.peek(game.health, 2))
                self.assertEqual(session.retroarch.quit(), 0)


class Writes(RetroArchTest):
    """Each write has a byte of its own, in save RAM if need be, and must change it for good."""

    def read_all(self, session: Session) -> dict[int, int]:
        places = *session.game.spare, range(session.game.save, session.game.save + 8192)
        cells = (zip(place, session.space.read(place.start, len(place))) for place in places)
        return dict(itertools.islice(itertools.chain(*cells), WRITES))

    def write_all(self, session: Session) -> dict[int, int]:
        dice = random.Random(1)
        written = {cell: value ^ dice.randrange(1, 256)
                   for cell, value in self.read_all(session).items()}
        for cell in dice.sample(list(written), WRITES):
            session.space.write(cell, bytes([written[cell]]))
        return written

    def check_kept(self, session: Session, written: dict[int, int]) -> None:
        session.play(3)
        self.assertEqual(len(written.items() - self.read_all(session).items()), 0)
        with session.space.paused():
            session.space.store(session.game.health, 500, "H")
            session.space.step(2)
            self.assertEqual(session.health(), 498)
        self.assertEqual(session.retroarch.quit(), 0)
        # RetroArch says so if it has turned run-ahead off.
        self.assertNotIn("[Run-Ahead]", session.retroarch.log.read_text())
        for offset, value in enumerate(session.retroarch.save_file.read_bytes()[:8192]):
            self.assertEqual(value, written.get(session.game.save + offset, value))

    def check(self, settings: dict[str, str], games: tuple[Game, ...] = GAMES) -> None:
        for game in games:
            with self.subTest(game):
                session = Session(self, game, settings)
                self.check_kept(session, self.write_all(session))

    def test_none_is_lost_at_60_hz(self) -> None:
        self.check({})

    def test_none_is_lost_unthrottled(self) -> None:
        self.check(UNTHROTTLED)

    def test_none_is_lost_with_run_ahead(self) -> None:
        self.check(RUN_AHEAD)

    def test_none_is_lost_with_a_second_instance(self) -> None:
        self.check(SECOND_INSTANCE, (GBA, GB))

    def test_none_is_lost_while_retroarch_is_paused(self) -> None:
        sessions = [Session(self, game, {}) for game in OBEDIENT_GAMES]
        for session in sessions:
            session.retroarch.tell("PAUSE_TOGGLE")
        for session in sessions:
            with self.subTest(session.game):
                wait_until(lambda: session.space.info().idle)
                written = self.write_all(session)
                session.retroarch.tell("PAUSE_TOGGLE")
                self.check_kept(session, written)


class Accidents(RetroArchTest):
    def test_a_wrong_or_damaged_checkpoint_changes_neither_the_game_nor_its_save_file(self) -> None:
        sessions = [Session(self, game, {}) for game in GAMES]
        for session in sessions:
            session.space.pause()
            self.ask("guest", "save", session.name, session.name)
        for session in sessions:
            session.space.write(session.game.save, b"precious")
            session.space.step()
            before = session.memory()
            for other in sessions:
                if other is not session:
                    self.refused("mismatch", "guest", "restore", session.name, other.name)
            damaged = bytearray((self.folder / session.name).read_bytes())
            damaged[len(damaged) // 2] ^= 1
            (self.folder / "damaged").write_bytes(damaged)
            self.refused("format", "guest", "restore", session.name, "damaged")
            self.assertEqual(session.memory(), before)
            self.assertEqual(session.retroarch.quit(), 0)
            self.assertEqual(session.retroarch.save_file.read_bytes()[:8], b"precious")

    def test_killing_a_tool_or_the_daemon_leaves_the_game_playing(self) -> None:
        session = Session(self, GBA, {})
        pause = self.start("heapctl", "guest", "pause", session.name)
        wait_until(lambda: session.space.info().paused)
        end(pause)
        session.play(2)

        session.space.pause()
        session.space.write(GBA.health, bytes.fromhex("30750000"))
        session.space.step()
        end(self.daemon)
        self.daemon = self.start("heapd", "--socket", self.socket_path, "--config", "heapd.conf",
                                 stderr=self.log)
        wait_until(self.daemon_listens)
        self.client = self.enterContext(heapd.connect())
        wait_until(lambda: session.has_begun(self))
        player = self.client.attach(session.name).load(GBA.health)
        frames = (30000 - player) % 65536
        self.assertGreater(frames, 4)
        self.assertEqual(player >> 16, 3 * frames)
        self.stop_daemon()
        self.assertEqual(session.retroarch.quit(), 0)


if __name__ == "__main__":
    if not shutil.which("retroarch") or not all(
            (CORES / f"{game.core}_libretro.so").exists() for game in GAMES):
        print("skipped: RetroArch or one of its cores is missing")
        sys.exit(77)
    unittest.main()
