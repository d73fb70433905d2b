"""heapctl snapshot --html, in a real browser: test_viewer.py InChromium|InFirefox"""

import json
import os
import re
import sys
import unittest

from browser import Chromium, Firefox
from private_daemon import DaemonCase, wait_until

HOSTILE = "</script><img src=x onerror=document.title=1><!--"
GUTTER = 84  # as in map.js
LIVE, FREE, ALLOCATED, FREED = "#3d74e8", "#e7eaf0", "#24a764", "#ec6a5e"


class Viewer(DaemonCase):
    @classmethod
    def setUpClass(cls):
        cls.browser = cls.enterClassContext(cls.BROWSER())
        cls.browser.start()

    def setUp(self):
        super().setUp()
        self.ask("create", "h", "--reserve", "1G")

    def tearDown(self):
        self.assertFalse(self.browser.evaluate("window.errors"))

    def view(self, heap="h"):
        self.ask("snapshot", heap, "--html", "page.html")
        self.browser.open(self.folder / "page.html")
        return self.browser

    def script(self, *lines):
        answers = self.heapctl("batch", stdin="\n".join(lines).encode()).stdout
        return [json.loads(line) for line in answers.splitlines()]

    def allocate(self, *sizes):
        return [block["ref"] for block in self.script(*(f"alloc h {size}" for size in sizes))]

    def point(self, along):
        """A point on the map's first row."""
        left, top, width = self.browser.evaluate("""(box => [box.left, box.top, box.width])(
            document.getElementById('map').getBoundingClientRect())""")
        return round(left + GUTTER + along * (width - GUTTER)), round(top + 8)

    def colour_at(self, along, row=0):
        self.browser.text("#map")
        return "#" + bytes(self.browser.evaluate(f"""(map => [...map.getContext('2d').getImageData(
            {GUTTER} + {along} * (map.width - {GUTTER}), 3 + {row} * map.height / 18, 1, 1).data])(
            document.getElementById('map'))""")[:3]).hex()

    def shows(self, selector, pattern):
        wait_until(lambda: re.search(pattern, self.browser.text(selector), re.S))

    def save(self, name, heap="h", edit=lambda snapshot: None):
        snapshot = self.ask("snapshot", heap)
        edit(snapshot)
        (self.folder / name).write_text("\ufeff" + json.dumps(snapshot))
        return self.folder / name

    def test_the_map_shows_blocks_with_details_on_hover_and_zooms(self):
        (ref,) = self.allocate(1000)
        page = self.view()
        self.assertRegex(page.text("#figures"), r"(?s)1 KiB\nin 1 block.*largest gap 63 KiB")
        self.assertEqual((self.colour_at(0.2), self.colour_at(0.6)), (LIVE, FREE))
        page.hover(*self.point(0.1))
        self.shows("#tip", rf"live.*1,000 bytes.*heapctl.*{ref}")
        page.scroll(*self.point(0.1), -1000)
        wait_until(lambda: self.colour_at(0.6) == LIVE)
        page.hover(*self.point(0.6))
        self.shows("#tip", "live")
        page.click("#zoom-fit")
        self.shows("#tip", "free")
        self.assertIn("0x00000000 to 0x00010000", page.text("#scale"))

    def test_the_tooltip_describes_the_block_that_is_drawn(self):
        refs = self.allocate(*[16] * 200, "16M")
        self.script(*(f"protect h {ref} r" for ref in refs[:-1:2]))
        page = self.view()
        left, top = self.point(0)
        page.hover(1, 1)
        colours = [self.colour_at((x + 0.5) / (self.point(1)[0] - left)) for x in range(7)]
        self.assertEqual(len(set(colours)), 2)
        for x, colour in enumerate(colours):
            page.hover(left + x, top)
            self.shows("#tip", "live, orphan\n" if colour == LIVE else "read-only")

    def test_keys_and_fingers_choose_a_block(self):
        first, second = self.allocate(1000, 2000)
        page = self.view()
        while page.evaluate("document.activeElement.id") != "map":
            page.press("Tab")
        self.assertEqual(page.evaluate("getComputedStyle(document.activeElement).outlineStyle"),
                         "solid")
        self.shows("#current", first)
        page.press("ArrowRight", "+", "+")
        self.shows("#current", second)
        self.shows("#scale", "×4")
        page.press("End", "0")
        self.shows("#current", "free")
        page.tap(*self.point(0.1))
        self.shows("#current", first)

    def test_it_goes_to_an_offset_a_ref_or_a_name(self):
        refs = self.allocate(1000, 2000, 3000)
        self.ask("publish", "h", "note", refs[2])
        page = self.view()
        for text, selector, expected in [("note", "#current", refs[2]), ("9", "#current", refs[0]),
                                         (refs[1], "#current", refs[1]), ("x", "#problem", "“x”")]:
            page.evaluate("(place => (place.focus(), place.select()))("
                          "document.getElementById('place'))")
            page.press(*text, "Enter")
            self.shows(selector, expected)

    def test_names_stay_text(self):
        self.tenant("h", HOSTILE, 10, HOSTILE.replace("/", ""))
        page = self.view()
        page.click("[data-colouring=owner]")
        self.assertIn(HOSTILE, page.text("#legend"))
        self.assertRegex(page.text("#clients"), rf"(?s){re.escape(HOSTILE)}.* of 64 MiB in all")
        self.assertIn(HOSTILE.replace("/", ""), page.text("#names"))
        self.assertEqual(page.evaluate("document.images.length"), 0)

    def test_it_shows_what_changed_whichever_snapshot_is_older(self):
        refs = self.allocate(*[20000] * 4)
        earlier = self.save("earlier.json")
        self.ask("snapshot", "h", "--html", "earlier.html")
        self.script(f"free h {refs[0]}", f"free h {refs[1]}", f"realloc h {refs[2]} 19999",
                    "alloc h 20000")
        later = self.save("later.json")
        self.ask("snapshot", "h", "--html", "later.html")
        for page, other in [("later.html", earlier), ("earlier.html", later)]:
            self.browser.open(self.folder / page)
            self.browser.choose_file("#other", other)
            self.shows("#changes", r"allocated\t1\t.*\nfreed\t2\t.*\nresized\t1\t.*\nunchanged\t1")
            self.assertEqual(self.colour_at(0.5), ALLOCATED)
        self.browser.click("#end-comparison")
        self.assertEqual((self.browser.text("#changes"), self.colour_at(0.5)), ("", LIVE))

    def test_a_resize_in_place_is_put_in_the_right_order(self):
        (ref,) = self.allocate(1000)
        page = self.view()
        self.ask("realloc", "h", ref, 990)
        page.drop_file(self.save("later.json"))
        self.shows("#changes", r"resized\t1\t")
        self.assertIn("990 B", page.text("#figures"))

    def test_only_the_freed_part_of_a_gap_is_painted_as_freed(self):
        (ref,) = self.allocate(1000)
        earlier = self.save("earlier.json")
        self.script(f"free h {ref}", "trim h", "alloc h 1")
        self.view().drop_file(earlier)
        self.shows("#changes", r"freed\t1\t")
        self.assertEqual((self.colour_at(0.1), self.colour_at(0.6)), (FREED, FREE))

    def test_a_file_that_cannot_be_compared_is_refused_in_plain_words(self):
        self.script("alloc h 1", "create other --reserve 1G")
        (self.folder / "cut.json").write_text("{")
        (self.folder / "ls.json").write_text(self.heapctl("--json", "ls").stdout)
        files = [(self.folder / "cut.json", "not JSON"), (self.folder / "ls.json", "not a snap"),
                 (self.save("other.json", "other"), "another heap, “other”"),
                 (self.save("few.json", edit=lambda it: it["blocks"].pop()), "should have 2"),
                 (self.save("ref.json", edit=lambda it: it["blocks"][0].update(ref=1)), "block 0"),
                 (self.save("sum.json", edit=lambda it: it.pop("live_bytes")), "live_bytes")]
        page = self.view()
        for path, cause in files:
            page.choose_file("#other", path)
            self.shows("#problem", cause)
            self.assertEqual(page.text("#changes"), "")
        self.assertGreaterEqual(page.evaluate("""(scrollTo(0, 1e4),
            document.getElementById('problem').getBoundingClientRect().top)"""), 0)

    def test_a_file_of_the_first_release_still_opens(self):
        old = self.save("old.json", edit=lambda it: [it.pop(key)
                                                     for key in ("heap", "instance", "time_us")])
        self.allocate(1)
        self.view().choose_file("#other", old)
        self.shows("#changes", r"allocated\t1\t.*too old to name its heap")


class InFirefox(Viewer):
    BROWSER = Firefox


class InChromium(Viewer):
    """Also has the tests whose outcome no browser can change, or that only this one can make."""

    BROWSER = Chromium

    def test_nothing_is_fetched(self):
        self.assertEqual(len(self.view().seen("Network.requestWillBeSent")), 1)

    def test_sizes_are_rounded_down_as_heapctl_does_and_cached_blocks_are_available(self):
        self.script("destroy h", "create h --reserve 4M")
        refs = self.allocate(*[16368] * 256)
        self.script(*(f"free h {ref}" for ref in refs[:197]))
        self.assertRegex(self.view().text("#figures"), r"Available\n3.0 MiB")

    def test_the_holder_of_a_replaced_block_is_named(self):
        self.tenant("h", "reader", 0, "frame")
        self.ask("publish", "h", "frame", *self.allocate(1))
        page = self.view()
        page.evaluate("viewer.goTo(viewer.snapshot.offset[viewer.snapshot.holders.indexOf(1)])")
        self.assertRegex(page.text("#current"), r"(?s)freed.*held by\s+reader")

    def test_it_shows_queues_and_their_messages(self):
        self.script("create-queue h jobs", "subscribe h jobs worker", "send h jobs hello")
        page = self.view()
        self.assertRegex(page.text("#queues"), r"(?s)jobs.*1 of 256.*worker\taway\t1")
        self.assertIn("queued", page.text("#legend"))

    def test_a_long_table_can_be_read_to_its_end_on_a_narrow_screen(self):
        refs = self.allocate(*[1] * 501)
        self.script(*(f"publish h name-{at:03} {ref}" for at, ref in enumerate(refs)))
        self.browser.resize(360, 700)
        self.addCleanup(self.browser.resize, 1280, 900)
        page = self.view()
        self.assertNotIn("name-500", page.text("#names"))
        page.click("#names .more")
        self.assertIn("name-500", page.text("#names"))
        self.assertEqual(page.evaluate("document.documentElement.scrollWidth"), 360)

    def test_a_heap_is_found_by_any_user_number_that_the_library_takes(self):
        user = os.geteuid() or 4242  # root may make another user's heap
        self.ask("create", f"{user}/g")
        self.ask("snapshot", f"{user:#x}/g", "--html", "page.html")
        self.assertIn(f'"uid":{user},', (self.folder / "page.html").read_text())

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
        self.refused("not_found", "snapshot", "g", "--html", "page.html")
        self.assertEqual((self.folder / "page.html").read_text(), "precious")
        self.assertIn("No space", self.refused("system", "snapshot", "h", "--html", "/dev/full"))


if __name__ == "__main__":
    if not globals()[sys.argv[1].split(".")[0]].BROWSER.PROGRAM:
        print("skipped: the browser is not installed")
        sys.exit(77)
    unittest.main()
