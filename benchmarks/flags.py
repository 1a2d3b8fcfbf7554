"""How often the checks name a planted fault, and how often they accuse a sound item or person.

python benchmarks/flags.py real       wrong keys, planted in real tests
python benchmarks/flags.py simulated  the same in simulated tests
python benchmarks/flags.py versions   a second version that no column names
python benchmarks/flags.py fit        the error rates of item fit and person fit
python benchmarks/flags.py groups     groups that differ in ability alone, or on one option too
python benchmarks/flags.py sittings   equal groups whose people sit the test twice
python benchmarks/flags.py speed      how the time of the checks grows with people, items and options
"""

import argparse
import time
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from itertools import product
from pathlib import Path
from unittest import mock

import numpy as np
import pandas as pd
from scipy.special import expit

import foilscope as fs
from foilscope.diagnostics import Diagnosis
from foilscope.responses import Missing
from foilscope.screening import check_versions
from foilscope.simulate import draw_responses, nominal
from foilscope.simulate.planted import planted, planted_course
from foilscope.simulate.wrong_rule import class_with_rule

REAL = ("swesat22b_quant", "swesat13b", "sat12", "sphere_fci")
KNOWN_FAULTS = {"swesat13b": "Item39", "sat12": "Item.32"}
KEY_FLAGS = ["wrong_key", "two_answers"]
Rng = np.random.Generator
Source = Callable[[int, Rng], fs.Responses]


def read(data: Path, name: str) -> fs.Responses:
    """Read the real test of this name."""
    return fs.read(data / name / "responses.csv", key=data / name / "key.csv")


def diagnose_without_pairs(responses: fs.Responses, *arguments: object) -> Diagnosis:
    """Skip the item pairs, which take much of the time and no part in the verdicts on keys or groups."""
    with mock.patch("foilscope.diagnostics.run.MAX_OPTIONS_IN_ALL", 0):
        return fs.diagnose(responses, *arguments)


def drawn(responses: fs.Responses, n_persons: int, rng: Rng) -> fs.Responses:
    """Draw some of the people at random."""
    return responses.take(rng.permutation(responses.n_persons)[:n_persons])


def simulated(n_persons: int, rng: Rng, **design: object) -> fs.Responses:
    """Simulate a test with planted misconceptions and some guessing."""
    return planted(n_persons, seed=int(rng.integers(2**31)), guessing=0.1, **design).responses


def nested_logit(
    n_persons: int,
    rng: Rng,
    difficulty: float = 0.0,
    floor: float = 0.0,
    lure: float = 0.0,
    slope_sd: float = 0.3,
    n_items: int = 30,
    n_options: int = 5,
) -> fs.Responses:
    """Simulate a test in which ability decides who is right, and a second choice which wrong option.

    difficulty  the items' mean difficulty, in standard deviations of ability
    floor       the chance of a lucky guess
    lure        how much more popular one distractor of each item is, in logits; it also gains with ability
    slope_sd    the standard deviation of the distractors' slopes
    """
    ability = rng.standard_normal((n_persons, 1))
    slopes = rng.lognormal(0.3, 0.25, n_items)
    knows = expit(slopes * (ability - rng.normal(difficulty, 0.9, n_items)))
    right = rng.random(knows.shape) < floor + (1 - floor) * knows

    # Options are numbered from the key at first. A person takes the distractor that pulls them most.
    shape = (n_items, n_options - 1)
    pulls = rng.normal(0, 0.7, shape) + rng.normal(0, slope_sd, shape) * ability[:, :, None]
    pulls[:, :, 0] += lure * (1 + 0.2 * ability)
    wrong = 1 + (pulls + rng.gumbel(size=pulls.shape)).argmax(axis=2)

    keys = rng.integers(n_options, size=n_items)
    labels = tuple(f"o{number}" for number in range(n_options))
    items = [fs.Item(f"Q{index + 1}", labels, (labels[key],)) for index, key in enumerate(keys)]
    return fs.Responses.from_codes((np.where(right, 0, wrong) + keys) % n_options, items)


def adaptive(n_persons: int, rng: Rng, n_items: int = 40, length: int = 14) -> fs.Responses:
    """Simulate an adaptive test, in which each next item is one near the person's running estimate."""
    ability = rng.standard_normal((n_persons, 1))
    difficulty = rng.permutation(np.linspace(-2, 2, n_items))
    right = rng.logistic(size=(n_persons, n_items)) < 1.5 * (ability - difficulty)
    pulls = rng.normal(0, 0.7, (n_items, 3)) + rng.gumbel(size=(n_persons, n_items, 3))
    wrong = 1 + pulls.argmax(axis=2)

    persons = np.arange(n_persons)
    estimate = np.zeros(n_persons)
    shown = np.zeros(right.shape, dtype=bool)
    for step in range(length):
        distances = abs(difficulty - estimate[:, None]) + rng.random(right.shape) / 2
        next_item = np.where(shown, np.inf, distances).argmin(axis=1)
        shown[persons, next_item] = True
        estimate += (right[persons, next_item] - 0.5) * 3 / (step + 2)
    items = [fs.Item(f"Q{place + 1}", tuple("ABCD"), ("A",)) for place in range(n_items)]
    return fs.Responses.from_codes(np.where(shown, np.where(right, 0, wrong), Missing.NOT_SHOWN), items)


SOURCES: dict[str, Source] = {
    "misconceptions": simulated,
    "nested logit": partial(nested_logit, slope_sd=0.5),
    "pretest": partial(nested_logit, difficulty=1.2, floor=0.03, lure=1.5),
    "very hard": partial(nested_logit, difficulty=2.0, floor=0.2, n_options=4),
    "adaptive": adaptive,
    "nine dimensions": lambda size, rng: nominal(size, seed=int(rng.integers(2**31))).responses,
    "wrong rule": lambda size, rng: class_with_rule(size, 10, share=0.65, seed=int(rng.integers(2**31)))[0],
}


def spoil(responses: fs.Responses, places: np.ndarray, rng: Rng, twins: bool) -> tuple[fs.Responses, dict]:
    """Move the keys at these `places` to random distractors, or with `twins` make those second answers.

    Returns the spoilt responses, and for each spoilt item's name the option that a flag should propose.
    """
    items, codes, truth = list(responses.items), responses.codes.copy(), {}
    for place in places:
        item = items[place]
        key, other = item.options.index(item.key[0]), rng.choice(np.flatnonzero(~item.is_key))
        if twins:
            pooled = np.isin(codes[:, place], [key, other])
            codes[pooled, place] = rng.choice([key, other], pooled.sum())
        else:
            items[place] = replace(item, key=(item.options[other],))
        truth[item.name] = item.options[other if twins else key]
    return replace(responses, items=tuple(items), codes=codes), truth


def key_trial(
    responses: fs.Responses, known_fault: str, options: argparse.Namespace, rng: Rng
) -> pd.DataFrame:
    """Spoil some keys, and return a row per item: spoilt, named, flagged, and the probability of a fault."""
    sound = [place for place, item in enumerate(responses.items) if item.key and item.name != known_fault]
    spoilt, truth = spoil(responses, rng.choice(sound, options.spoil, replace=False), rng, options.twins)
    diagnosis = diagnose_without_pairs(spoilt)
    flags = diagnosis.flags[diagnosis.flags["flag"].isin(KEY_FLAGS)]
    wanted = flags[flags["flag"] == KEY_FLAGS[options.twins]]
    named = [row.item for row in wanted.itertuples() if truth.get(row.item) == row.option]
    items = diagnosis.items.iloc[sound]
    columns = {"spoilt": truth, "named": named, "flagged": flags["item"]}
    table = pd.DataFrame({name: items.index.isin(list(members)) for name, members in columns.items()})
    return table.assign(doubt=1 - np.asarray(items.get("key_probability", np.nan)))


def key_rates(sources: dict[str, Source], options: argparse.Namespace, rng: Rng) -> pd.DataFrame:
    """Return the percentages of faults named and of sound items accused, and print the calibration."""
    by_trial = {}
    for name, source in sources.items():
        if options.tests and name not in options.tests:
            continue
        for size, draw in product(options.sizes, range(options.draws)):
            by_trial[name, size, draw] = key_trial(
                source(size, rng), KNOWN_FAULTS.get(name, ""), options, rng
            )
    trials = pd.concat(by_trial, names=["test", "people", "draw"])
    bins = pd.cut(trials["doubt"], [-1, 0.02, 0.1, 0.3, 0.5, 0.7, 0.9, 1])
    calibration = trials.groupby(bins, observed=True).agg(
        items=("doubt", "size"), stated=("doubt", "mean"), spoilt=("spoilt", "mean")
    )
    print(calibration.round(3).to_string())

    sound, by = trials[~trials["spoilt"]], ["people", "test"]
    rates = {
        "named": trials[trials["spoilt"]].groupby(by)["named"].mean(),
        "sound accused": sound.groupby(by)["flagged"].mean(),
        "tests with one accused": sound.groupby([*by, "draw"])["flagged"].any().groupby(by).mean(),
    }
    table = 100 * pd.DataFrame(rates)
    means = table.groupby("people").mean().assign(test="(mean)").set_index("test", append=True)
    return pd.concat([table, means])


def study_real(options: argparse.Namespace, rng: Rng) -> pd.DataFrame:
    """Plant wrong keys in samples of the real tests."""
    return key_rates({name: partial(drawn, read(options.data, name)) for name in REAL}, options, rng)


def study_simulated(options: argparse.Namespace, rng: Rng) -> pd.DataFrame:
    """Plant wrong keys in simulated tests."""
    return key_rates(SOURCES, options, rng)


def second_version(responses: fs.Responses, moved: np.ndarray, rng: Rng) -> fs.Responses:
    """Return the responses as if the `moved` people had had each item's options in a random order."""
    codes = responses.codes.copy()
    for column, n_options in zip(codes.T, responses.n_options, strict=True):
        rows = moved & (column >= 0)
        column[rows] = rng.permutation(n_options)[column[rows]]
    return replace(responses, codes=codes)


def study_versions(options: argparse.Namespace, rng: Rng) -> pd.DataFrame:
    """Return the percentage of tests of 200 people with a warning, by the share on a second version."""
    sources = {
        name: partial(drawn, read(options.data, name)) for name in (*REAL, "sphere_fmce", "icar16", "spm")
    }
    rates: dict[str, dict[float, float]] = {}
    for name, source in (sources | SOURCES).items():
        for share in (0, 0.15, 0.3, 0.5):
            moved = np.arange(200) < 200 * share
            found = [
                check_versions(second_version(source(200, rng), moved, rng)) for _ in range(options.draws)
            ]
            rates.setdefault(name, {})[share] = 100 * np.mean([bool(one.notes) for one in found])
    return pd.DataFrame(rates).T


def study_fit(options: argparse.Namespace, rng: Rng) -> pd.DataFrame:
    """Return the percentage of p-values under 0.05 and 0.01, where one ability explains everything."""
    rates = {}
    for name, source in {"no floor": nested_logit, "floor": partial(nested_logit, floor=0.2)}.items():
        for size in options.sizes:
            found = [fs.diagnose(source(size, rng)) for _ in range(options.draws)]
            items = pd.concat([one.items["fit_p"] for one in found]).dropna()
            persons = pd.concat([one.person_fit["p_value"] for one in found]).dropna()
            rates[name, size] = {
                f"{kind} {level}": 100 * (p_values < level).mean()
                for kind, p_values in {"items": items, "persons": persons}.items()
                for level in (0.05, 0.01)
            }
    return pd.DataFrame(rates).T


def two_groups(n_persons: int, n_items: int, shift: float, rng: Rng) -> tuple[fs.Responses, np.ndarray]:
    """Simulate groups one SD apart, with guessing. The second favours Q1's option B by `shift` logits."""
    groups = (rng.random(n_persons) < 0.4).astype(int)
    slopes = np.zeros((n_items, 4, 2))
    slopes[:, 1:, 0] = -rng.uniform(0.5, 2.2, (n_items, 1)) * rng.uniform(0.6, 1.4, (n_items, 3))
    intercepts = np.hstack([np.zeros((n_items, 1)), rng.normal(-1.3, 1, (n_items, 3))])
    slopes[0, 1, 1], intercepts[0] = shift, (0, -1, -1.5, -1.5)
    traits = np.column_stack([rng.standard_normal(n_persons) - (groups - 0.4), groups])
    items = [fs.Item(f"Q{number + 1}", tuple("ABCD"), ("A",)) for number in range(n_items)]
    responses = draw_responses(items, slopes.reshape(-1, 2), intercepts.ravel(), traits, rng)
    guesses = rng.integers(4, size=responses.codes.shape, dtype=np.int8)
    codes = np.where(rng.random(guesses.shape) < 0.1, guesses, responses.codes)
    return replace(responses, codes=codes), groups


def group_trial(n_persons: int, n_items: int, shift: float, rng: Rng) -> dict[str, float]:
    """Return whether one simulated test got a false group flag, and whether the planted one was found."""
    responses, groups = two_groups(n_persons, n_items, shift, rng)
    table = fs.diagnose(responses, group=groups).group_differences
    flagged = table[table["flagged"]]
    planted_on = "Q1" if shift else ""
    found = ((flagged["item"] == planted_on) & (flagged["option"] == "B")).any()
    return {"any false flag": (flagged["item"] != planted_on).any(), "found": found if shift else np.nan}


def study_groups(options: argparse.Namespace, rng: Rng) -> pd.DataFrame:
    """Return the percentages of `group_trial`, with no difference planted and with one of a logit."""
    trials = {
        (size, shift): pd.DataFrame([group_trial(size, 30, shift, rng) for _ in range(options.draws)]).mean()
        for size in options.sizes
        for shift in (0, 1)
    }
    return 100 * pd.DataFrame(trials).T


def two_sittings(n_persons: int, repeated: float, rng: Rng) -> fs.Responses:
    """Simulate a course's pretest and posttest, in which a share `repeated` of the answers is given again."""
    responses = planted_course(n_persons, seed=int(rng.integers(2**31))).responses
    before, after = responses.codes[:n_persons], responses.codes[n_persons:]
    after = np.where(rng.random(after.shape) < repeated, before, after)
    return replace(responses, codes=np.vstack([before, after]))


def sittings_trial(n_persons: int, repeated: float, rng: Rng) -> dict[tuple[str, str], float]:
    """Return the false findings between two random groups, with the people's ids and without them."""
    responses = two_sittings(n_persons, repeated, rng)
    groups = np.tile(rng.random(n_persons) < 0.4, 2)
    curves = fs.fit_curves(responses)
    without_ids = fs.Responses.from_codes(responses.codes, responses.items)
    rates = {}
    for name, rows in {"as people": responses, "as strangers": without_ids}.items():
        diagnosis = diagnose_without_pairs(rows, curves, groups)
        rates[name, "options 0.05"] = (diagnosis.group_differences["p_value"].dropna() < 0.05).mean()
        rates[name, "deltas 0.05"] = (diagnosis.dif["p_value"].dropna() < 0.05).mean()
        rates[name, "any flag"] = diagnosis.group_differences["flagged"].any()
    return rates


def study_sittings(options: argparse.Namespace, rng: Rng) -> pd.DataFrame:
    """Return the percentages of p-values under 0.05 and of tests with a group flag, all of them false."""
    rates = {}
    for size, repeated in product(options.sizes, (0, 0.5)):
        trials = pd.DataFrame([sittings_trial(size, repeated, rng) for _ in range(options.draws)])
        rates[size, repeated] = 100 * trials.mean()
    return pd.DataFrame(rates).T


def study_speed(options: argparse.Namespace, rng: Rng) -> pd.DataFrame:
    """Return the seconds for the curves and for the checks, and their ratios to a baseline design's.

    Together the two are what `foilscope check` computes.
    """
    # People, items, options and the share of the items shown; and the design to compare with.
    designs = {
        "a class": ((300, 30, 4, 1), "a class"),
        "an exam": ((10_000, 100, 5, 1), "an exam"),
        "10 times the people": ((100_000, 100, 5, 1), "an exam"),
        "20 times the options": ((10_000, 100, 100, 1), "an exam"),
        "10 times the items": ((10_000, 1_000, 5, 1), "an exam"),
        "15% of those shown": ((10_000, 1_000, 5, 0.15), "10 times the items"),
    }
    fs.diagnose(nested_logit(300, rng))  # The kernels are loaded before any timing.
    seconds = {}
    for name, ((n_persons, n_items, n_options, shown), _) in designs.items():
        responses = nested_logit(n_persons, rng, floor=1 / n_options, n_items=n_items, n_options=n_options)
        responses.codes[rng.random(responses.codes.shape) > shown] = Missing.NOT_SHOWN
        start = time.perf_counter()
        curves = fs.fit_curves(responses)
        curves.scores  # noqa: B018 (cached)
        fitted = time.perf_counter()
        fs.diagnose(responses, curves)
        end = time.perf_counter()
        seconds[name] = {"curves": fitted - start, "diagnose": end - fitted, "both": end - start}
    table = pd.DataFrame(seconds).T
    baselines = table.loc[[baseline for _, baseline in designs.values()]]
    return table.join((table / baselines.to_numpy()).add_suffix(" ratio"))


if __name__ == "__main__":
    studies = {
        name.removeprefix("study_"): run for name, run in globals().items() if name.startswith("study_")
    }
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("study", choices=studies)
    parser.add_argument("--data", type=Path, default=Path(__file__).resolve().parents[2] / "shared" / "data")
    parser.add_argument("--tests", nargs="*", help="only the tests of these names")
    parser.add_argument("--sizes", nargs="+", type=int, default=[30, 60, 200], help="numbers of people")
    parser.add_argument("--spoil", type=int, default=3, help="how many items to spoil")
    parser.add_argument("--twins", action="store_true", help="plant second answers, not wrong keys")
    parser.add_argument("--draws", type=int, default=30)
    parser.add_argument("--seed", type=int, default=2027)
    arguments = parser.parse_args()
    print(studies[arguments.study](arguments, np.random.default_rng(arguments.seed)).round(2).to_string())
