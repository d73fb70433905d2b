"""Installs the build, and checks that every link in the installed manual leads somewhere."""

import os
import re
import subprocess
import sys
import tempfile
from pathlib import Path

CODE = re.compile(r"^```.*?^```$", re.MULTILINE | re.DOTALL)
LINK = re.compile(r"\]\(([^)#:\s]*)(?:#([^)]*))?\)")
HEADING = re.compile(r"^#+ (.*)", re.MULTILINE)


def prose(page):
    return CODE.sub("", page.read_text())


def anchors(page):
    return {re.sub(r"[^\w -]", "", title).replace(" ", "-").lower()
            for title in HEADING.findall(prose(page))}


def dead_links(page):
    for path, anchor in LINK.findall(prose(page)):
        target = page.parent / path if path else page
        if not target.exists() or (anchor and anchor not in anchors(target)):
            yield f"{page.name}: {path}{anchor and '#'}{anchor}"


def main():
    with tempfile.TemporaryDirectory() as root:
        subprocess.run(["cmake", "--install", os.environ["HEAPD_BUILD_DIR"]], check=True,
                       env=dict(os.environ, DESTDIR=root), stdout=subprocess.DEVNULL)
        pages = list(Path(root).rglob("*.md"))
        if not pages:
            return "no manual was installed"
        return "\n".join(link for page in pages for link in dead_links(page)) or 0


if __name__ == "__main__":
    sys.exit(main())
