"""Set up .venv with nothing but Python 3.11 or later, then run the demo or the checks.

python run.py demo [-o DIR]
python run.py test [pytest arguments]
"""

import os
import subprocess
import sys
import venv
from pathlib import Path

ROOT = Path(__file__).resolve().parent
PROGRAMS = ROOT / ".venv" / ("Scripts" if os.name == "nt" else "bin")


def call(program: str, *arguments: str, cwd: Path | None = ROOT) -> None:
    if status := subprocess.call([str(PROGRAMS / program), *arguments], cwd=cwd):
        sys.exit(status)


def install(*arguments: str) -> None:
    print("Setting up .venv; the first time takes a minute or two.", file=sys.stderr)
    if not any(PROGRAMS.glob("pip*")):
        venv.create(ROOT / ".venv", with_pip=True)
    call("python", "-m", "pip", "install", "--quiet", "--disable-pip-version-check", *arguments)


def demo(arguments: list[str]) -> None:
    install("--editable", ".")
    call("foilscope", "demo", *arguments, cwd=None)


def test(arguments: list[str]) -> None:
    # The pins are those of Python 3.11, and some of them have no wheels for later releases.
    pins = ["--constraint", "constraints.txt"] if sys.version_info[:2] == (3, 11) else []
    install("--editable", ".[dev]", *pins)
    call("ruff", "check", ".")
    call("ruff", "format", "--check", ".")
    call("mypy")
    call("lint-imports")
    # The workers fill the cores, so threads inside them would only contend.
    os.environ["OMP_NUM_THREADS"] = "1"
    call("pytest", "--numprocesses", "auto", "--maxprocesses", "4", "--dist", "loadfile", *arguments)


if __name__ == "__main__":
    tasks = {"demo": demo, "test": test}
    if len(sys.argv) < 2 or sys.argv[1] not in tasks:
        sys.exit(__doc__)
    tasks[sys.argv[1]](sys.argv[2:])
