"""Builds the wheel for pip (PEP 517). It needs only CMake, so pip has nothing to download."""

import base64
import hashlib
import os
import re
import subprocess
import sysconfig
import tarfile
import tempfile
import zipfile
from pathlib import Path

TOP = Path(__file__).resolve().parents[2]
PACKAGE = TOP / "client/python/heapd"
SONAME = "libheapd.so.0"
(VERSION,) = re.findall(r"project\(heapd VERSION (\S+)", (TOP / "CMakeLists.txt").read_text())
RELEASE = f"heapd-{VERSION}"


def metadata() -> bytes:
    # The standard library has no TOML parser before Python 3.11.
    project = dict(re.findall(r'^(\S+) = "(.*)"$', (TOP / "pyproject.toml").read_text(), re.M))
    return (f"Metadata-Version: 2.2\nName: {project['name']}\nVersion: {VERSION}\n"
            f"Summary: {project['description']}\n"
            f"Requires-Python: {project['requires-python']}\n").encode()


def library() -> bytes:
    with tempfile.TemporaryDirectory() as build:
        subprocess.run(["cmake", "-S", TOP, "-B", build, "-DBUILD_TESTING=OFF"], check=True)
        subprocess.run(["cmake", "--build", build, "--target", "heapd_shared",
                        "--parallel", str(os.cpu_count() or 1)], check=True)
        return Path(build, "lib", SONAME).read_bytes()


def record_line(name: str, contents: bytes) -> str:
    digest = base64.urlsafe_b64encode(hashlib.sha256(contents).digest()).rstrip(b"=").decode()
    return f"{name},sha256={digest},{len(contents)}\n"


def build_wheel(wheel_directory: str, config_settings: object = None,
                metadata_directory: object = None) -> str:
    tag = "py3-none-" + re.sub(r"[-.]", "_", sysconfig.get_platform())
    info = f"{RELEASE}.dist-info"
    files = {f"heapd/{path.name}": path.read_bytes()
             for path in sorted(PACKAGE.iterdir()) if path.is_file()}
    files[f"heapd/{SONAME}"] = library()
    files[f"{info}/METADATA"] = metadata()
    files[f"{info}/WHEEL"] = (
        f"Wheel-Version: 1.0\nGenerator: heapd\nRoot-Is-Purelib: false\nTag: {tag}\n".encode())
    record = "".join(record_line(name, contents) for name, contents in files.items())
    files[f"{info}/RECORD"] = f"{record}{info}/RECORD,,\n".encode()

    path = Path(wheel_directory, f"{RELEASE}-{tag}.whl")
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as wheel:
        for name, contents in files.items():
            wheel.writestr(name, contents)
    return path.name


def build_sdist(sdist_directory: str, config_settings: object = None) -> str:
    path = Path(sdist_directory, f"{RELEASE}.tar.gz")
    tracked = subprocess.check_output(["git", "ls-files", "-z"], cwd=TOP, text=True)
    with tarfile.open(path, "w:gz") as archive, tempfile.NamedTemporaryFile() as info:
        for name in tracked.split("\0")[:-1]:
            archive.add(TOP / name, f"{RELEASE}/{name}")
        Path(info.name).write_bytes(metadata())
        archive.add(info.name, f"{RELEASE}/PKG-INFO")
    return path.name
