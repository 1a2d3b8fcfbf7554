"""Time reading and writing against pandas, on simulated files.

`foilscope.read` of a wide CSV is set against `pandas.read_csv` reading the same file as text, and the writer
of tables against `DataFrame.to_csv` with the same digits. Each reading runs in a process of its own, so that
its peak memory is its own. Linux and macOS only.
"""

import argparse
import json
import resource
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd

from foilscope.readers import read

# The targets: our time over that of pandas, and the peak of reading in gigabytes for a million people.
MOST_READING, MOST_WRITING, MOST_GIGABYTES = 1.2, 0.15, 1.0
READERS = {
    "pandas": lambda path, n_items: pd.read_csv(path, dtype=str),
    "foilscope": lambda path, n_items: read(path, key=["A"] * n_items),
}


def write_file(path: Path, n_persons: int, n_items: int) -> None:
    """An id and five options, with 2% of the answers blank."""
    rng = np.random.default_rng(0)
    with path.open("w", encoding="utf-8") as file:
        file.write(",".join(["id", *(f"Q{n}" for n in range(1, n_items + 1))]) + "\n")
        for start in range(0, n_persons, 50_000):
            size = (min(50_000, n_persons - start), n_items)
            cells = np.full((size[0], 2 * n_items), ord(","), dtype=np.uint8)
            cells[:, 1::2] = np.where(rng.random(size) < 0.02, ord("_"), rng.integers(65, 70, size))
            lines = (f"{start + n:08}{row.tobytes().decode()}\n" for n, row in enumerate(cells))
            file.write("".join(lines).replace("_", ""))


def measure(reader: str, path: str, n_items: int) -> None:
    start = time.perf_counter()
    READERS[reader](path, n_items)
    seconds = time.perf_counter() - start
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024)
    print(json.dumps({"seconds": seconds, "gigabytes": peak / 1e9}))


def best_of(repeats: int, reader: str, path: Path, n_items: int) -> dict[str, float]:
    command = [sys.executable, __file__, "--items", str(n_items), "--measure", reader, str(path)]
    runs = [json.loads(subprocess.check_output(command)) for _ in range(repeats)]
    return {"seconds": min(r["seconds"] for r in runs), "gigabytes": max(r["gigabytes"] for r in runs)}


def writing_ratio(folder: Path) -> float:
    """For a table of scores with an id and 50 measures on each of 50,000 people."""
    from foilscope.report.tables import write_csv

    table = pd.DataFrame(np.random.default_rng(0).normal(size=(50_000, 50))).add_prefix("score")
    table.insert(0, "person", table.index.astype(str))
    write_csv(table.head(), folder / "compiled.csv")
    start = time.perf_counter()
    write_csv(table, folder / "ours.csv")
    middle = time.perf_counter()
    table.to_csv(folder / "theirs.csv", index=False, float_format="%.6g")
    return (middle - start) / (time.perf_counter() - middle)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--people", type=int, default=1_000_000)
    parser.add_argument("--items", type=int, default=45)
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--measure", nargs=2, help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.measure:
        measure(*options.measure, options.items)
        return 0
    with tempfile.TemporaryDirectory() as folder:
        write_file(path := Path(folder, "answers.csv"), options.people, options.items)
        results = {reader: best_of(options.repeats, reader, path, options.items) for reader in READERS}
        writing = writing_ratio(Path(folder))
    for reader, result in results.items():
        print(f"{reader:10} {result['seconds']:6.2f} s {result['gigabytes']:6.2f} GB")
    reading = results["foilscope"]["seconds"] / results["pandas"]["seconds"]
    most_gigabytes = MOST_GIGABYTES * max(1, options.people / 1e6)
    print(f"reading: ratio {reading:.2f} (target: at most {MOST_READING:g}, in under {most_gigabytes:g} GB)")
    print(f"writing: ratio {writing:.2f} (target: at most {MOST_WRITING:g})")
    fits = results["foilscope"]["gigabytes"] < most_gigabytes
    return int(reading > MOST_READING or writing > MOST_WRITING or not fits)


if __name__ == "__main__":
    sys.exit(main())
