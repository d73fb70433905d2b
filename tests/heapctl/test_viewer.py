"""heapctl snapshot --html, in a real browser."""

import os
import re
import sys
import unittest

from browser import CHROMIUM, Browser
from private_daemon import DaemonCase, wait_until

HOSTILE = "</script><img src=x onerror=document.title=1><!--"


class Viewer(DaemonCase):
    @classmethod
    def setUpClass(cls):
        cls.browser = Browser()
        cls.addClassCleanup(cls.browser.close)

    def view(self, heap="h"):
        self.ask("snapshot", heap, "--html", "page.html")
        self.browser.open(self.folder / "page.html")
        return self.browser

    def tearDown(self):
        self.assertEqual(self.browser.seen("Runtime.exceptionThrown"), [])

    def point(self, along):
        """A point on the map's first row."""
        return self.browser.evaluate(f"""(box => [
            box.left + GUTTER + {along} * (box.width - GUTTER),
            box.top + 5])(document.getElementById('map').getBoundingClientRect())""")

    def colour_at(self, along):
        self.browser.text("#map")
        return self.browser.evaluate(f"""(map => [...map.getContext('2d').getImageData(
            GUTTER + {along} * (map.width - GUTTER), 3, 1, 1).data])(viewer.map.canvas)""")

    def save(self, name):
        (self.folder / name).write_text("\ufeff" + self.heapctl("--json", "snapshot", "h").stdout)
        return self.folder / name

    def test_the_map_shows_blocks_with_details_on_hover_and_zooms(self):
        self.ask("create", "h")
        block = self.ask("alloc", "h", 1000)
        page = self.view()
        self.assertRegex(page.text("#figures"), r"(?s)1 KiB\nin 1 block.*largest gap 63 KiB")
        self.assertEqual(self.colour_at(0.2), [0x3d, 0x74, 0xe8, 255])
        self.assertEqual(self.colour_at(0.6), [0xe7, 0xea, 0xf0, 255])
        page.mouse("mouseMoved", *self.point(0.1))
        self.assertRegex(wait_until(lambda: page.text("#tip")),
                         rf"(?s)live.*1,000 bytes.*heapctl.*{block['ref']}")
        page.mouse("mouseWheel", *self.point(0.1), deltaX=0, deltaY=-1000)
        wait_until(lambda: self.colour_at(0.6) == self.colour_at(0.2))
        page.click("#zoom-fit")
        self.assertIn("0x00000000 to 0x00010000", page.text("#scale"))

    def test_a_heap_is_found_by_any_user_number_that_the_library_takes(self):
        user = os.geteuid() or 4242  # root may make another user's heap
        self.ask("create", f"{user}/h")
        self.ask("snapshot", f"{user:#x}/h", "--html", "page.html")
        self.assertIn(f'"uid":{user},', (self.folder / "page.html").read_text())

    def test_names_stay_text_and_nothing_is_fetched(self):
        self.tenant("h", HOSTILE, 10, HOSTILE.replace("/", ""))
        page = self.view()
        page.click("[data-colouring=owner]")
        self.assertIn(HOSTILE, page.text("#legend"))
        self.assertRegex(page.text("#clients"), rf"(?s){re.escape(HOSTILE)}.* of 64 MiB")
        self.assertIn(HOSTILE.replace("/", ""), page.text("#names"))
        self.assertEqual(page.evaluate("document.images.length"), 0)
        self.assertEqual(len(page.seen("Network.requestWillBeSent")), 1)

    def test_it_shows_what_changed_whichever_snapshot_is_older(self):
        self.ask("create", "h")
        refs = [self.ask("alloc", "h", 20000)["ref"] for _ in range(4)]
        earlier = self.save("earlier.json")
        self.ask("snapshot", "h", "--html", "earlier.html")
        self.ask("free", "h", refs[0])
        self.ask("free", "h", refs[1])
        self.ask("realloc", "h", refs[2], 19999)
        self.ask("alloc", "h", 20000)
        later = self.save("later.json")
        self.ask("snapshot", "h", "--html", "later.html")
        for page, other in [("later.html", earlier), ("earlier.html", later)]:
            self.browser.open(self.folder / page)
            self.browser.choose_file("#other", other)
            self.assertRegex(wait_until(lambda: self.browser.text("#changes")),
                             r"allocated\t1\t.*\nfreed\t2\t.*\nresized\t1\t.*\nunchanged\t1\t")
            self.assertEqual(self.colour_at(0.5), [0x24, 0xa7, 0x64, 255])

    def test_a_file_that_is_no_snapshot_is_refused(self):
        self.ask("create", "h")
        (self.folder / "ls.json").write_text(self.heapctl("--json", "ls").stdout)
        page = self.view()
        page.choose_file("#other", self.folder / "ls.json")
        self.assertIn("not a snapshot", wait_until(lambda: page.text("#problem")))
        self.assertEqual(page.text("#changes"), "")

    def test_it_shows_the_maps_of_guest_spaces(self):
        self.ask("guest", "create", "game", "--text", "0x100000:0x2000")
        self.assertRegex(self.view("game").text("#spaces"), "0x00100000–0x00102000\t8 KiB\tr-x")

    def test_it_takes_a_million_blocks(self):
        for _ in range(4):
            self.tenant("h", "tenant", 250000)
        page = self.view()
        self.assertIn("in 1,000,000 blocks", page.text("#figures"))
        page.evaluate("viewer.map.goTo(viewer.snapshot.state.lastIndexOf(LIVE))")
        self.assertRegex(page.text("#scale"), r"zoom ×\d+,\d+")

    def test_a_refusal_leaves_the_file_alone(self):
        (self.folder / "page.html").write_text("precious")
        self.refused("not_found", "snapshot", "h", "--html", "page.html")
        self.assertEqual((self.folder / "page.html").read_text(), "precious")
        self.ask("create", "h")
        self.assertIn("No space", self.refused("system", "snapshot", "h", "--html", "/dev/full"))


if __name__ == "__main__":
    if not CHROMIUM:
        print("skipped: needs chromium")
        sys.exit(77)
    unittest.main()
