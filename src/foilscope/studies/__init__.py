"""The two simulation studies of Segado et al. (2025).

design   the data sets and the fits of a study, and how one fit is run and measured
journal  the folder that lets a study resume
result   the finished study as tables
"""

import os
from collections.abc import Container, Iterable, Iterator
from functools import partial

from foilscope.parallel import independent_fits
from foilscope.progress import Progress, silent
from foilscope.studies.design import DESIGNS, MARGINAL, REPLICATIONS, SIZES, Fit, Outcome, Plan, replicate
from foilscope.studies.journal import Journal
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

    folder        keeps each fit as it ends, so that the same call resumes, or goes on to more replications
    designs       "gamma-0.8" and "gamma-0.512" have nine dimensions, each gamma times as strong as the last.
                  "one-dimension" is also fitted by marginal likelihood.
    sizes         the numbers of people
    replications  the simulated data sets for each design and size
    engine        as for `fit_nominal`
    seed          for the simulated data
    jobs          local processes: by default one a core, or just one for "svi", which takes all cores itself
    scheduler     the address of a Dask cluster, to use instead
    progress      is called with the stage, the fits done, and their total
    """
    if isinstance(designs, str):
        designs = [designs]
    plan = Plan(
        designs=tuple(sorted(set(designs))),
        sizes=tuple(sorted({int(size) for size in sizes})),
        replications=int(replications),
        engine=engine,
        seed=int(seed),
    )
    if engine == "svi" and jobs is None and scheduler is None:
        jobs = 1

    if folder is None:
        outcomes = dict(_run_missing_fits(plan, (), jobs, scheduler, progress))
        return Study(plan, outcomes)
    journal = Journal(folder)
    with journal.locked():
        outcomes = journal.resume(plan)
        for fit, outcome in _run_missing_fits(plan, set(outcomes), jobs, scheduler, progress):
            outcomes[fit] = outcome
            journal.record(fit, outcome)
        return Study(plan, outcomes, journal.first_version)


def _run_missing_fits(
    plan: Plan, finished: Container[Fit], jobs: int | None, scheduler: str | None, progress: Progress
) -> Iterator[tuple[Fit, Outcome]]:
    """Run the fits of `plan` that are not yet `finished`, and yield each as it ends."""
    fits = plan.fits
    missing = [fit for fit in fits if fit not in finished]
    if not missing:
        return
    results = independent_fits(partial(replicate, seed=plan.seed), missing, jobs=jobs, scheduler=scheduler)
    stage = f"Running {len(missing):,} of {len(fits):,} fits"
    n_done = len(fits) - len(missing)
    progress(stage, n_done, len(fits))
    for position, outcome in results:
        yield missing[position], outcome
        n_done += 1
        progress(stage, n_done, len(fits))
