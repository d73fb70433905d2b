"""`pip install` of the checkout works in a venv, with no network and no installed library."""

import os
import subprocess
import sys
import unittest

from private_daemon import DaemonCase

PROGRAM = """if True:
    import heapd
    print(heapd.connect().open("pip", create=True).alloc(3).size, open("/proc/self/maps").read())"""


class Pip(DaemonCase):
    def test_the_checkout_installs_with_its_own_library(self):
        os.environ["CMAKE_BUILD_TYPE"] = "None"  # it compiles faster without optimizing
        venv = self.folder / "venv"
        python = venv / "bin/python"
        subprocess.run([sys.executable, "-m", "venv", "--without-pip", venv], check=True)
        subprocess.run([sys.executable, "-m", "pip", "--python", python, "install", "--quiet",
                        "--no-index", os.environ["HEAPD_SOURCE_DIR"]], check=True)
        output = subprocess.check_output([python, "-I", "-c", PROGRAM], text=True)
        self.assertRegex(output, f"(?s)^3 .*{venv}/lib/.*/heapd/libheapd.so.0")


if __name__ == "__main__":
    unittest.main()
