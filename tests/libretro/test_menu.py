"""heapctl retroarch install and uninstall."""

import os
import shutil
import unittest
from pathlib import Path
from unittest import mock

from private_daemon import Case

BRIDGE = Path(os.environ["BRIDGE_PATH"])
CORES = Path(os.environ["CORES_DIR"])
INFO = 'display_name = "Toy (A)"\r\ncorename=Toy\r\nsupported_extensions = "toy"\r\n'


def tree(folder: Path) -> dict[Path, bytes | None]:
    return {path: path.read_bytes() if path.is_file() else None for path in folder.rglob("*")}


class Menu(Case):
    def setUp(self) -> None:
        super().setUp()
        self.enterContext(mock.patch.dict(os.environ, HOME=str(self.folder), XDG_CONFIG_HOME=""))
        self.config = self.folder / ".config/retroarch/retroarch.cfg"
        self.cores = self.config.parent / "cores"
        self.cores.mkdir(parents=True)
        (self.cores / "toy_libretro.so").write_text("a core")
        (self.cores / "toy_libretro.info").write_text(INFO)
        (self.cores / "bare_libretro.so").write_text("a core with no info")
        self.config.write_text("")

    def install(self, *words: object) -> list[str]:
        return [core["name"] for core in self.ask("retroarch", "install", *words)["cores"]]

    def test_each_core_gets_an_entry_and_uninstall_leaves_no_trace(self) -> None:
        before = tree(self.folder)
        for _ in range(2):
            self.assertEqual(self.install(), ["bare_libretro.so + heapd", "Toy (A) + heapd"])
        self.assertEqual((self.cores / "heapd_toy_libretro.so").read_bytes(), BRIDGE.read_bytes())
        self.assertEqual((self.cores / "heapd_toy_libretro.info").read_bytes().decode(),
                         INFO.replace("(A)", "(A) + heapd").replace("=Toy", '="Toy + heapd"'))
        self.assertIn('savestate = "true"', (self.cores / "heapd_bare_libretro.info").read_text())
        self.assertEqual(self.ask("retroarch", "uninstall"), {"removed": 2})
        self.assertEqual(tree(self.folder), before)
        self.assertEqual(self.ask("retroarch", "uninstall"), {"removed": 0})

    def test_the_entry_of_a_core_that_has_gone_goes_too(self) -> None:
        self.install()
        (self.cores / "bare_libretro.so").unlink()
        self.assertEqual(self.install(), ["Toy (A) + heapd"])
        self.assertEqual(list(self.cores.glob("*bare*")), [])

    def test_settings_are_read_as_people_save_them(self) -> None:
        self.cores.rename(self.folder / "my cores")
        (self.folder / "other.cfg").write_text(
            '\ufefflibretro_info_path="~/my cores"\r\n\r\n# libretro_directory = "/no"\r\n'
            'libretro_directory_2 = "/no"\r\n  libretro_directory  =  "~/my cores/"')
        self.assertEqual(len(self.install("--config", "other.cfg")), 2)

    def test_a_flatpaks_settings_are_found(self) -> None:
        flatpak = self.folder / ".var/app/org.libretro.RetroArch/config"
        flatpak.mkdir(parents=True)
        self.config.parent.rename(flatpak / "retroarch")
        self.assertEqual(self.ask("retroarch", "install")["folder"], f"{flatpak}/retroarch/cores")

    @unittest.skipUnless((CORES / "mgba_libretro.so").exists(), "it needs Debian's mGBA")
    def test_the_systems_folder_gets_a_stand_in(self) -> None:
        self.config.write_text(f'a = "1"\nlibretro_directory = "{CORES}/"\nz = "2"\n')
        self.config.chmod(0o640)
        before, system = tree(self.folder), sorted(CORES.iterdir())
        stand_in = self.config.parent / "heapd_cores"
        for _ in range(2):
            self.assertIn("mgba_libretro.so + heapd", self.install())
        self.assertEqual(self.config.read_text(),
                         f'a = "1"\nlibretro_directory = "{stand_in}"\nz = "2"\n')
        self.assertTrue((stand_in / "mgba_libretro.so").samefile(CORES / "mgba_libretro.so"))
        self.assertEqual(sorted(CORES.iterdir()), system)
        self.ask("retroarch", "uninstall")
        self.assertEqual(tree(self.folder), before)
        self.assertEqual(self.config.stat().st_mode & 0o777, 0o640)

        self.install()
        (stand_in / "downloaded_libretro.so").write_text("the user's")
        self.assertEqual(self.ask("retroarch", "uninstall")["your_cores_remain_in"], str(stand_in))
        self.assertEqual([path.name for path in stand_in.iterdir()], ["downloaded_libretro.so"])

    def test_what_is_missing_is_named_and_nothing_changes(self) -> None:
        self.config.write_text(f'libretro_info_path = "{self.folder}/absent"\n')
        before = tree(self.folder)
        self.assertIn("Core Info", self.refused("not_found", "retroarch", "install"))
        self.assertIn("a.cfg", self.refused("system", "retroarch", "install", "--config", "a.cfg"))
        self.refused("invalid", "retroarch", "install", "--config", self.cores)
        self.assertEqual(tree(self.folder), before)
        shutil.rmtree(self.cores)
        self.assertIn("no cores", self.refused("not_found", "retroarch", "install"))


if __name__ == "__main__":
    unittest.main()
