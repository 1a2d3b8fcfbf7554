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

# The targets for our time over that of pandas.
MOST_READING = 1.2
MOST_WRITING = 0.15
# The target for the peak memory of reading a million people.
MOST_GIGABYTES = 1.0
# The rows of the simulated file that are made at a time.
BLOCK_ROWS = 50_000
READERS = {
    "pandas": lambda path, n_items: pd.read_csv(path, dtype=str),
    "foilscope": lambda path, n_items: read(path, key=["A"] * n_items),
}


def write_file(path: Path, n_persons: int, n_items: int) -> None:
    """Write a simulated CSV file of ids and answers A to E, with 2% of the answers blank."""
    rng = np.random.default_rng(0)
    item_names = [f"Q{n}" for n in range(1, n_items + 1)]
    with path.open("w", encoding="utf-8") as file:
        file.write(",".join(["id", *item_names]) + "\n")
        for start in range(0, n_persons, BLOCK_ROWS):
            n_rows = min(BLOCK_ROWS, n_persons - start)
            is_blank = rng.random((n_rows, n_items)) < 0.02
            letters = rng.integers(ord("A"), ord("F"), (n_rows, n_items))
            # Each row is built as bytes: commas and letters in turn, with an underscore for a blank.
            characters = np.full((n_rows, 2 * n_items), ord(","), dtype=np.uint8)
            characters[:, 1::2] = np.where(is_blank, ord("_"), letters)
            lines = (f"{person:08}{row.tobytes().decode()}\n" for person, row in enumerate(characters, start))
            file.write("".join(lines).replace("_", ""))


def measure(reader: str, path: str, n_items: int) -> None:
    """Read the file once with one of `READERS`, and print the time and this process's peak memory as JSON."""
    start = time.perf_counter()
    READERS[reader](path, n_items)
    seconds = time.perf_counter() - start
    # macOS counts bytes, and Linux kilobytes.
    unit = 1 if sys.platform == "darwin" else 1024
    peak_bytes = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * unit
    print(json.dumps({"seconds": seconds, "gigabytes": peak_bytes / 1e9}))


def best_of(repeats: int, reader: str, path: Path, n_items: int) -> dict[str, float]:
    """Return the least time and the most memory of several readings, each in a process of its own."""
    command = [sys.executable, __file__, "--items", str(n_items), "--measure", reader, str(path)]
    runs = [json.loads(subprocess.check_output(command)) for _ in range(repeats)]
    return {
        "seconds": min(run["seconds"] for run in runs),
        "gigabytes": max(run["gigabytes"] for run in runs),
    }


def writing_ratio(folder: Path) -> float:
    """Return our time over pandas's for writing an id and 50 scores for each of 50,000 people."""
    from foilscope.report.tables import write_csv

    table = pd.DataFrame(np.random.default_rng(0).normal(size=(50_000, 50))).add_prefix("score")
    table.insert(0, "person", table.index.astype(str))
    # The first call compiles the writer.
    write_csv(table.head(), folder / "compiled.csv")
    start = time.perf_counter()
    write_csv(table, folder / "ours.csv")
    middle = time.perf_counter()
    table.to_csv(folder / "theirs.csv", index=False, float_format="%.6g")
    return (middle - start) / (time.perf_counter() - middle)


def main() -> int:
    """Print the times and their ratios, and return 1 if any target is missed."""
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
        path = Path(folder, "answers.csv")
        write_file(path, options.people, options.items)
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
