"""The one-dimensional nominal fit of swesat13b, and all of `analyze`, against other packages in one run.

python benchmarks/peers.py --rscript PATH --python PATH    about 5 minutes; needs ../shared

`--rscript` is an R with mirt. `--python` is an interpreter with the packages mirt and irtorch.
"""

import subprocess
import sys
import tempfile
import time
from pathlib import Path

import click
from curves_speed import ROOT, ordered_by_score, time_fit, time_mirt

import foilscope as fs

# Each prints the seconds that its fit took. Imports and reading are not counted.
PYTHON_PEERS = {
    "Python mirt": (
        "import mirt; data = np.nan_to_num(data, nan=-1).astype(int)",
        "mirt.fit_mirt(data, model='NRM', n_categories=[int(n) + 1 for n in data.max(axis=0)], "
        "compute_standard_errors=False)",
    ),
    "IRTorch": (
        "import torch; from irtorch.models import NominalResponse; "
        "from irtorch.estimation_algorithms import MML; data = torch.tensor(data).float()",
        "NominalResponse(data).fit(train_data=data, algorithm=MML())",
    ),
}
PROGRAM = (
    "import sys, time, numpy as np; data = np.genfromtxt(sys.argv[1], delimiter=',', skip_header=1) - 1; {}; "
    "began = time.perf_counter(); {}; print('', time.perf_counter() - began)"
)


@click.command()
@click.option("--rscript", default="Rscript", show_default=True)
@click.option("--python", default=sys.executable)
def main(rscript: str, python: str) -> None:
    data = ROOT.parent / "shared" / "data" / "swesat13b"
    responses = fs.read(data / "responses.csv", key=data / "key.csv")
    # Kernels are compiled before anything is timed.
    fs.analyze(responses)
    peers = {"R mirt": time_mirt(responses, rscript)[0]}
    with tempfile.TemporaryDirectory() as folder:
        ordered_by_score(responses).to_csv(answers := Path(folder) / "answers.csv", index=False)
        for name, steps in PYTHON_PEERS.items():
            printed = subprocess.check_output([python, "-c", PROGRAM.format(*steps), answers], cwd=folder)
            peers[name] = float(printed.split()[-1])
        began = time.perf_counter()
        command = ["analyze", data / "responses.csv", "--key", data / "key.csv", "-o", Path(folder) / "out"]
        subprocess.run([sys.executable, "-m", "foilscope", *command], check=True, capture_output=True)
        whole = time.perf_counter() - began
    ours = sorted(time_fit(responses, "nominal", "ignore")[0] for _ in range(3))[1]
    click.echo(f"foilscope, nominal fit: {ours:.2f} s")
    for name, seconds in peers.items():
        click.echo(f"{name}: {seconds:.1f} s, {seconds / ours:.0f} times as long")
    click.echo(f"foilscope analyze: {whole:.1f} s, {whole / peers['R mirt']:.2f} times R mirt's one fit")


if __name__ == "__main__":
    main()
