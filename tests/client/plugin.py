"""The library can be loaded late, and unloaded early."""

import ctypes
import os
import subprocess
import sys
import threading
import unittest
from pathlib import Path

from private_daemon import DaemonCase

LIBRARIES = Path(os.environ["HEAPD_BUILD_DIR"], "lib")
PLUGIN = LIBRARIES / "libtest_plugin.so"
# glibc keeps about 1,660 bytes of static TLS for all the libraries that dlopen brings.
MOST_TLS_BYTES = 192


def use_plugin_and_unload_it() -> None:
    plugin = ctypes.CDLL(str(PLUGIN))
    print(plugin.plugin_work(), ctypes.CDLL(None).dlclose(ctypes.c_void_p(plugin._handle)),
          PLUGIN.name in Path("/proc/self/maps").read_text())


class Plugin(DaemonCase):
    def test_a_thread_outlives_the_plugin_that_it_used(self) -> None:
        host = subprocess.run([sys.executable, __file__, "host"], capture_output=True, text=True)
        self.assertEqual((host.returncode, host.stdout), (0, "0 0 False\n" * 20), host.stderr)

    def test_the_library_takes_little_static_tls(self) -> None:
        headers = subprocess.check_output(["readelf", "-lW", LIBRARIES / "libheapd.so"], text=True)
        (size,) = [line.split()[5] for line in headers.splitlines() if line.startswith("  TLS")]
        self.assertLessEqual(int(size, 16), MOST_TLS_BYTES)


if __name__ == "__main__" and sys.argv[1:] == ["host"]:
    for _ in range(20):
        thread = threading.Thread(target=use_plugin_and_unload_it)
        thread.start()
        thread.join()
elif __name__ == "__main__":
    unittest.main()
