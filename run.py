"""Set up .venv with nothing but Python 3.11 or later, then run the app, the demo or the checks.

python run.py app [FOLDER]
python run.py demo [-o DIR]
python run.py test [pytest arguments]    without arguments, the wheel is tried too
python run.py wheel                      only that
"""

import os
import subprocess
import sys
import tempfile
import venv
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path

ROOT = Path(__file__).resolve().parent
VENV = ROOT / ".venv"
# The pins are those of Python 3.11, and some of them have no wheels for later releases.
PINS = ["--constraint", ROOT / "constraints.txt"] if sys.version_info[:2] == (3, 11) else []
COMPILING = "import foilscope as fs; fs.analyze(fs.simulate.planted(300, seed=1).responses)"


def call(environment: Path, program: str, *arguments: str | Path, cwd: Path = ROOT) -> None:
    path = environment / ("Scripts" if os.name == "nt" else "bin") / program
    if status := subprocess.call([path, *arguments], cwd=cwd):
        sys.exit(status)


def install(environment: Path, *arguments: str | Path) -> None:
    print(f"Setting up {environment.name}; the first time takes a minute or two.", file=sys.stderr)
    if not any(environment.glob("*/pip*")):
        venv.create(environment, with_pip=True, symlinks=os.name != "nt")
    call(environment, "python", "-m", "pip", "install", "--quiet", "--disable-pip-version-check", *arguments)


def app(arguments: list[str]) -> None:
    # Once it is set up, the app starts at once and without a network.
    stamp, wanted = VENV / "app-set-up", (ROOT / "pyproject.toml").read_bytes()
    if not stamp.is_file() or stamp.read_bytes() != wanted:
        install(VENV, "--editable", ".")
        stamp.write_bytes(wanted)
    with suppress(KeyboardInterrupt):
        call(VENV, "foilscope", "app", *arguments, cwd=Path.cwd())


def demo(arguments: list[str]) -> None:
    install(VENV, "--editable", ".")
    call(VENV, "foilscope", "demo", *arguments, cwd=Path.cwd())


def test(arguments: list[str]) -> None:
    install(VENV, "--editable", ".[dev]", *PINS)
    call(VENV, "ruff", "check", ".")
    call(VENV, "ruff", "format", "--check", ".")
    call(VENV, "mypy")
    call(VENV, "lint-imports")
    # Each worker would otherwise compile the kernels for itself. That takes one core, and the wheel another.
    with ThreadPoolExecutor() as pool:
        compiling = pool.submit(call, VENV, "python", "-c", COMPILING)
        if not arguments:
            try_wheel()
        compiling.result()
    # The workers fill the cores, so threads inside them would only contend.
    os.environ["OMP_NUM_THREADS"] = "1"
    call(VENV, "pytest", "--numprocesses", "auto", "--maxprocesses", "4", "--dist", "loadfile", *arguments)


def wheel(_: list[str]) -> None:
    install(VENV, "build", *PINS)
    try_wheel()


def try_wheel() -> None:
    """Build it from the sdist, and use it away from the checkout, with no extra and no compiler."""
    with tempfile.TemporaryDirectory() as name:
        away, fresh = Path(name), Path(name, "wheel-environment")
        call(VENV, "python", "-m", "build", "--quiet", "--outdir", away)
        # A dependency may have no wheel yet for the newest Python, so only the pinned versions must.
        only_wheels = ["--only-binary", ":all:"] if PINS else []
        install(fresh, *only_wheels, "--no-compile", *away.glob("*.whl"), *PINS)
        if not any(fresh.rglob("foilscope/py.typed")):
            sys.exit("The wheel lacks py.typed.")
        if not any(fresh.rglob("foilscope/app/templates/app.js")):
            sys.exit("The wheel lacks the app's pages.")
        call(fresh, "python", "-c", "import foilscope.app", cwd=away)
        call(fresh, "foilscope", "demo", cwd=away)
        files = ROOT.parent / "shared" / "data" / "sat12"
        if not files.is_dir():
            files = away / "quiz"
            call(fresh, "foilscope", "simulate", "--design", "quiz", "--people", "200", "-o", files)
        answers = files / "responses.csv"
        call(fresh, "foilscope", "analyze", answers, "--key", files / "key.csv", "-o", "out", cwd=away)
        call(fresh, "foilscope", "score", "out/model.zip", answers, cwd=away)


if __name__ == "__main__":
    tasks = {"app": app, "demo": demo, "test": test, "wheel": wheel}
    if len(sys.argv) < 2 or sys.argv[1] not in tasks:
        sys.exit(__doc__)
    tasks[sys.argv[1]](sys.argv[2:])
