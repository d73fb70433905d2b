"""examples.py PAGE: runs the fenced examples of a Markdown page, from top to bottom.

They share a scratch folder, a private daemon and a shell. The fence says what happens:

    console         Each `$ ` line runs, and must succeed unless the page shows a refusal. The lines
                    after it, if any, are its output: spacing is ignored, `...` matches anything.
    c               Is compiled and run, if it has a main().
    python          Is run.
    ini             Is checked as the daemon's configuration.
    ANY file=NAME   Is saved under that name.

Other fences, such as `sh`, `text` and `python fragment`, are not run.
"""

import os
import re
import shlex
import signal
import subprocess
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path

SOURCE = Path(os.environ["HEAPD_SOURCE_DIR"])
BUILD = Path(os.environ["HEAPD_BUILD_DIR"])
FENCE = re.compile(r"^```(\w*) *(.*)\n((?:.*\n)*?)```$", re.MULTILINE)
COMMAND = re.compile(r"^\$ ((?:.*\\\n)*.*)\n((?:(?!\$ ).*\n)*)", re.MULTILINE)
REFUSAL = re.compile(r'^(heapctl|heapd):|"ok": ?false', re.MULTILINE)
RUNNERS = {
    "c": "cc -Wall -Wextra -Werror -Ibuild/include {0} -Lbuild/lib -lheapd -o example && ./example",
    "python": shlex.quote(sys.executable) + " {0}",
    "ini": "heapd --check-config --config {0}",
}
TIMEOUT_SECONDS = 300


@dataclass
class Step:
    line: int
    command: str
    expected: str = ""


def saving(name, text):
    return f"printf %s {shlex.quote(text)} >{shlex.quote(name)}"


def steps_of(page):
    for fence in FENCE.finditer(page):
        language, mark, body = fence.groups()
        line = page.count("\n", 0, fence.start()) + 1
        if mark.startswith("file="):
            yield Step(line, saving(mark.removeprefix("file="), body))
        elif mark or (language == "c" and "main(" not in body):
            continue
        elif language == "console":
            for command in COMMAND.finditer(body):
                yield Step(line + 1 + body.count("\n", 0, command.start()), *command.groups())
        elif language in RUNNERS:
            name = f"example_{line}.{language}"
            yield Step(line, f"{saving(name, body)}\n{RUNNERS[language].format(name)}")


def matches(expected, output):
    pieces = "".join(expected.split()).split("...")
    return not expected.strip() or re.fullmatch(
        ".*?".join(map(re.escape, pieces)), "".join(output.split()))


def run(steps, folder):
    """Leaves each step's output and status in files, up to the first that fails unexpectedly."""
    (folder / "build").symlink_to(BUILD)
    (folder / "examples").symlink_to(SOURCE / "examples")
    script = ""
    for step in steps:
        record = shlex.quote(str(folder / f".{step.line}"))
        check = ":" if REFUSAL.search(step.expected) else '[ "$status" = 0 ] || exit'
        script += f"{{ {step.command}\n}} >{record}.out 2>&1\n"
        script += f"status=$?; echo $status >{record}.status; {check}\n"
    (folder / ".script").write_text(script)

    with subprocess.Popen(["heapctl", "run", "--", "bash", ".script"], cwd=folder,
                          stdin=subprocess.DEVNULL, start_new_session=True) as shell:
        try:
            shell.wait(TIMEOUT_SECONDS)
        except subprocess.TimeoutExpired:
            print("timed out")
        try:
            os.killpg(shell.pid, signal.SIGKILL)
        except ProcessLookupError:
            pass  # The page left no job running.


def fault_of(step, folder):
    if not (folder / f".{step.line}.status").exists():
        return "did not finish"
    failed = (folder / f".{step.line}.status").read_text() != "0\n"
    output = (folder / f".{step.line}.out").read_text(errors="replace")
    if failed and not REFUSAL.search(step.expected):
        return f"failed:\n{output}"
    if not matches(step.expected, output):
        return f"printed:\n{output}and not:\n{step.expected}"
    return None


def main(path):
    steps = list(steps_of(Path(path).read_text()))
    if not steps:
        return f"{path}: no example can be run; mark a fragment as `c fragment`"
    with tempfile.TemporaryDirectory() as scratch:
        run(steps, Path(scratch))
        for step in steps:
            if fault := fault_of(step, Path(scratch)):
                return f"{path}:{step.line}: the example {fault}"
    print(f"{len(steps)} examples ran")
    return 0


if __name__ == "__main__":
    sys.exit(main(sys.argv[1]))
