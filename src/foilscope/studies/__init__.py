"""The two simulation studies of Segado et al. (2025)."""

import os
from collections.abc import Iterable
from functools import partial

from foilscope import __version__
from foilscope.parallel import independent_fits
from foilscope.progress import Progress, silent
from foilscope.studies.design import DESIGNS, MARGINAL, REPLICATIONS, SIZES, Plan
from foilscope.studies.journal import Journal
from foilscope.studies.replication import replicate
from foilscope.studies.result import PRECISE, TABLES, USABLE, Study

__all__ = ["DESIGNS", "MARGINAL", "PRECISE", "TABLES", "USABLE", "Journal", "Study", "run_study"]


def run_study(
    folder: str | os.PathLike | None = None,
    *,
    designs: Iterable[str] = tuple(DESIGNS),
    sizes: Iterable[int] = SIZES,
    replications: int = REPLICATIONS,
    engine: str = "newton",
    seed: int = 0,
    jobs: int | None = None,
    scheduler: str | None = None,
    progress: Progress = silent,
) -> Study:
    """Simulate tests of 30 five-option items, fit them, and measure how well their slopes are recovered.

    Args:
        folder: Keeps each fit as it ends, so that the same call resumes, or goes on to more replications.
        designs: "gamma-0.8" and "gamma-0.512" have nine dimensions, each that much weaker than the last.
            "one-dimension" is also fitted by marginal likelihood.
        sizes: The numbers of people.
        replications: The simulated data sets for each design and size.
        engine: As for `fit_nominal`.
        seed: For the simulated data.
        jobs: Local processes: by default one a core, or just one for "svi", which takes all cores itself.
        scheduler: The address of a Dask cluster, to use instead.
        progress: Is called with the stage, the fits done, and their total.
    """
    names = [designs] if isinstance(designs, str) else sorted(set(designs))
    plan = Plan(tuple(names), tuple(sorted(set(map(int, sizes)))), int(replications), engine, int(seed))
    if folder is None:
        return _run(plan, None, jobs, scheduler, progress)
    journal = Journal(folder)
    with journal.held():
        return _run(plan, journal, jobs, scheduler, progress)


def _run(
    plan: Plan, journal: Journal | None, jobs: int | None, scheduler: str | None, progress: Progress
) -> Study:
    outcomes = journal.resume(plan) if journal else {}
    fits = plan.fits
    if pending := [fit for fit in fits if fit not in outcomes]:
        if plan.engine == "svi" and jobs is None and scheduler is None:
            jobs = 1
        stage, before = f"Running {len(pending):,} of {len(fits):,} fits", len(fits) - len(pending)
        results = independent_fits(
            partial(replicate, seed=plan.seed), pending, jobs=jobs, scheduler=scheduler
        )
        progress(stage, before, len(fits))
        for done, (place, outcome) in enumerate(results, before + 1):
            outcomes[pending[place]] = outcome
            if journal:
                journal.record(pending[place], outcome)
            progress(stage, done, len(fits))
    return Study(plan, outcomes, journal.first_version if journal else __version__)
