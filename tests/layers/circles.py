"""Finds the circles of calls among the product's source files, from their objects' symbols."""
import json
import os
import subprocess
import unittest
from pathlib import Path

SOURCE = Path(os.environ["HEAPD_SOURCE_DIR"])
BUILD = Path(os.environ["HEAPD_BUILD_DIR"])
PRODUCT = ("util", "heap", "guest", "proto", "daemon", "client", "tools")
MOST_FILES = 12


def objects():
    """Each source file of the product, with the object that the product's build made of it."""
    for entry in json.loads((BUILD / "compile_commands.json").read_text()):
        words = entry["command"].split()
        made = Path(entry["directory"], words[words.index("-o") + 1])
        source = Path(entry["file"])
        if made.relative_to(BUILD).parts[0] in PRODUCT and not source.is_relative_to(BUILD):
            yield source.relative_to(SOURCE), made


def uses():
    """For each file, the files of the same program whose functions or variables it uses."""
    defined, wanted = {}, {}
    for source, made in objects():
        lines = subprocess.check_output(["gcc-nm", "--extern-only", made], text=True).splitlines()
        wanted[source] = set()
        for kind, name in (line.split()[-2:] for line in lines):
            if kind == "U":
                wanted[source].add(name)
            else:
                defined.setdefault(name, set()).add(source)

    def may_link(user, definer):
        return (user.parts[0] == "daemon") == (definer.parts[0] == "daemon")

    return {source: {other for name in names for other in defined.get(name, ())
                     if may_link(source, other)} for source, names in wanted.items()}


def circles(graph):
    reach = {}
    for start in graph:
        reach[start], pending = set(), [start]
        while pending:
            found = graph[pending.pop()] - reach[start]
            reach[start] |= found
            pending += found
    return {frozenset(other for other in reach[start] if start in reach[other])
            for start in graph if start in reach[start]}


class Layers(unittest.TestCase):
    def test_a_circle_is_found(self):
        self.assertEqual(circles({1: {2}, 2: {3}, 3: {2}}), {frozenset({2, 3})})

    def test_each_circle_is_small_and_stays_in_one_folder(self):
        graph = uses()
        self.assertIn(Path("daemon/state/state.c"), graph[Path("daemon/requests/request.c")])
        for circle in circles(graph):
            names = sorted(map(str, circle))
            print(len(names), *names)
            self.assertEqual(len({path.parent for path in circle}), 1, names)
            self.assertLessEqual(len(circle), MOST_FILES, names)


if __name__ == "__main__":
    unittest.main()
