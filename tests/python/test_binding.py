"""The Python module agrees with heapd.h, and finds its library."""

import ctypes
import os
import shutil
import subprocess
import sys
import tempfile
import unittest
from pathlib import Path

import heapd
from heapd import _structs

CLIENT = Path(os.environ["HEAPD_SOURCE_DIR"], "client")
LIBRARY = Path(os.environ["HEAPD_BUILD_DIR"], "lib/libheapd.so.0")


def layout_claims():
    for name, struct in vars(_structs).items():
        if name.startswith("heapd_"):
            yield f"sizeof({name}) == {ctypes.sizeof(struct)}"
            for field, kind in struct._fields_:
                yield f"offsetof({name}, {field}) == {getattr(struct, field).offset}"
                yield f"sizeof((({name} *)0)->{field}) == {ctypes.sizeof(kind)}"


def constant_claims():
    prefixes = {heapd.Profile: "PROFILE", heapd.Operation: "OP", heapd.Permission: "PERM",
                heapd.Event: "EVENT", heapd.BlockState: "BLOCK", heapd.WhenFull: "QUEUE"}
    for enum, prefix in prefixes.items():
        for member in enum:
            yield f"HEAPD_{prefix}_{member.name} == {member.value}"


class Binding(unittest.TestCase):
    def test_structs_and_constants_match_the_header(self):
        source = "".join(f'_Static_assert({claim}, "{claim}");\n'
                         for claim in [*layout_claims(), *constant_claims()])
        result = subprocess.run(["cc", "-fsyntax-only", "-include", CLIENT / "heapd.h", "-xc", "-"],
                                input=source, capture_output=True, text=True)
        self.assertEqual((result.returncode, result.stderr), (0, ""))

    def import_copy(self, package_folder, library_folder, **variables):
        """Imports a copy of the module, and gives the path of the library that it loaded."""
        top = Path(self.enterContext(tempfile.TemporaryDirectory())).resolve()
        shutil.copytree(CLIENT / "python/heapd", top / package_folder / "heapd")
        (top / library_folder).mkdir(parents=True, exist_ok=True)
        copied = shutil.copy(LIBRARY, top / library_folder)
        result = subprocess.run(
            [sys.executable, "-c", "import heapd; print(open('/proc/self/maps').read())"],
            env={"PYTHONPATH": top / package_folder, **variables}, capture_output=True, text=True)
        return copied, result

    def test_the_library_is_found_under_an_install_prefix(self):
        library, result = self.import_copy("lib/python3/dist-packages", "lib")
        self.assertIn(library, result.stdout)

    def test_the_library_is_found_in_a_build_tree(self):
        library, result = self.import_copy("client/python", "build/lib")
        self.assertIn(library, result.stdout)

    def test_a_library_that_is_missing_is_named(self):
        _, result = self.import_copy("client/python", "build/lib", HEAPD_LIBRARY="/absent/lib.so")
        self.assertRegex(result.stderr, "(?s)ImportError.*HEAPD_LIBRARY.*/absent/lib.so")


if __name__ == "__main__":
    unittest.main()
