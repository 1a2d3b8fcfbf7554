"""How often planted misconceptions are found, and how often one is reported where there is none.

python benchmarks/misconceptions.py planted              the standard design, beside the baselines
python benchmarks/misconceptions.py designs              departures from it
python benchmarks/misconceptions.py null --data FOLDER   nothing planted
python benchmarks/misconceptions.py rules --data FOLDER  known rules in real answers, also shuffled
python benchmarks/misconceptions.py strong               one rule held outright, from another generator
python benchmarks/misconceptions.py change               coverage of the comparison's intervals
python benchmarks/misconceptions.py power                whether "could have been detected" holds
python benchmarks/misconceptions.py real --data FOLDER   real tests, with two seeds
"""

import argparse
from collections.abc import Callable
from dataclasses import replace
from functools import cache
from pathlib import Path

import numpy as np
import pandas as pd
from misconceptions_baselines import dense_rotation, network

import foilscope as fs
from foilscope.simulate import match_planted, planted, planted_course
from foilscope.simulate.wrong_rule import class_with_rule

DESIGNS = {
    "weak: slopes 0.6 to 1.0": {"strength": (0.6, 1.0)},
    "strong: slopes 2 to 3": {"strength": (2, 3)},
    "uneven: slopes 0.6 to 2.4": {"strength": (0.6, 2.4)},
    "four of 6 to 12 options": {"sizes": (6, 12), "n_misconceptions": 4},
    "correlated 0.5": {"correlation": 0.5},
    "30% of options shared": {"overlap": 0.3},
    "two options of one item": {"doubled": 1},
    "held outright by 25%": {"holders": 0.25},
    "correlated -0.5 with ability": {"ability_link": -0.5},
    "15% guessing, skew 1": {"guessing": 0.15, "skew": 1},
    "rare options": {"popularity": -2},
    "three options an item": {"n_options": 3, "n_misconceptions": 5},
    "12 items": {"n_items": 12, "n_options": 4, "n_misconceptions": 3},
    "60 items, half seen": {"n_items": 60, "seen": 0.5},
    "hard: correlated 0.5, 15% guessing, rare options": {
        "correlation": 0.5,
        "guessing": 0.15,
        "popularity": -2,
    },
    "40% hurried, one letter": {"hurried": 0.4},
    "22 overlapping": {"n_misconceptions": 22, "overlap": 0.3, "n_items": 40},
    "topics, letters, copies too": {"n_topics": 2, "letter_liking": 0.3, "copied": 0.1},
}
ENDINGS = ("one letter", "own letter", "random", "blank")
NULLS = {
    "plain": {},
    "25% guessing": {"guessing": 0.25},
    "skew 1.5": {"skew": 1.5},
    "10% careless": {"careless": 0.1},
    "20% close copies": {"copied": 0.2},
    "15% loose copies": {"copied": 0.15, "fidelity": 0.7, "n_sources": 2},
    "four topics": {"n_topics": 4},
    "four linked runs": {"n_linked": 4},
    "letter liking": {"letter_liking": 0.5},
    **{f"40% hurried, {ending}": {"hurried": 0.4, "ending": ending} for ending in ENDINGS},
}
REAL = (
    "sphere_fci",
    "sphere_fmce",
    "refraction",
    "sat12",
    "swesat13b",
    "swesat22b_quant",
    "spm",
    "icar16",
    "fims",
)


# The probability of each lead seen so far, and whether it overlapped a planted set.
LEADS: list[tuple[float, bool]] = []


def option_sets(found: object, table: str = "options") -> list[set]:
    groups = getattr(found, table).groupby("misconception", sort=False)
    return [set(zip(rows["item"], rows["option"], strict=True)) for _, rows in groups]


def sparse(responses: fs.Responses, truth: tuple = ()) -> list[set]:
    found = fs.find_misconceptions(responses)
    if hasattr(found, "leads"):  # so that the same script measures release 0.2.0
        probabilities = found.leads.groupby("misconception", sort=False)["probability"].first()
        for probability, lead in zip(probabilities, option_sets(found, "leads"), strict=True):
            LEADS.append((probability, not match_planted(truth, [lead])[1]))
    return option_sets(found)


METHODS: dict[str, Callable[[fs.Responses], list[set]]] = {
    "sparse": sparse,
    "rotation": lambda responses: option_sets(fs.find_misconceptions(responses, "rotation")),
    "dense": dense_rotation,
    "network": network,
}


def recovery(args: argparse.Namespace, n_persons: int, design: dict) -> str:
    totals, n_planted, only_rotation = {method: np.zeros(3, dtype=int) for method in args.methods}, 0, 0
    for seed in args.seeds:
        truth = planted(n_persons, seed=seed, **design)
        reports = {
            method: sparse(truth.responses, truth.sets)
            if method == "sparse"
            else METHODS[method](truth.responses)
            for method in args.methods
        }
        n_planted += len(truth.sets)
        for method, sets in reports.items():
            totals[method] += (*match_planted(truth.sets, sets), len(sets))
        if {"sparse", "rotation"} <= set(reports):
            by_rotation = [own for own in truth.sets if match_planted([own], reports["rotation"])[0]]
            only_rotation += len(by_rotation) - match_planted(by_rotation, reports["sparse"])[0]
    cells = [f"{name} {n / n_planted:.0%} ({false}/{told})" for name, (n, false, told) in totals.items()]
    return " | ".join(cells) + f" | by rotation alone {only_rotation}" * ("rotation" in args.methods)


def standard(args: argparse.Namespace) -> None:
    print("found (false / reported)")
    for n_persons in args.people or (150, 300, 600, 1000, 2000, 10_000):
        print(n_persons, "|", recovery(args, n_persons, {}), flush=True)


def designs(args: argparse.Namespace) -> None:
    for name in chosen(args, DESIGNS):
        for n_persons in args.people or (300, 1000, 5000):
            print(name, "|", n_persons, "|", recovery(args, n_persons, DESIGNS[name]), flush=True)


def null(args: argparse.Namespace) -> None:
    print("data sets with any report")
    for name in chosen(
        args, [*NULLS, "answers repeated", "rows repeated", *["swesat13b curves"] * bool(args.data)]
    ):
        for n_persons in args.people or (100, 300, 1000, 10_000):
            counts = dict.fromkeys(args.methods, 0)
            for seed in args.seeds:
                responses = without_misconceptions(name, n_persons, seed, args.data)
                for method in counts:
                    counts[method] += bool(METHODS[method](responses))
            cells = (f"{method} {count}/{len(args.seeds)}" for method, count in counts.items())
            print(name, "|", n_persons, "|", " | ".join(cells), flush=True)


def without_misconceptions(name: str, n_persons: int, seed: int, data: Path) -> fs.Responses:
    rng = np.random.default_rng([seed, n_persons])
    if name in NULLS:
        return planted(n_persons, seed=seed + 7 * n_persons, n_misconceptions=0, **NULLS[name]).responses
    if name == "answers repeated":  # two sittings, and the second keeps 60% of the first's answers
        both = planted_course(n_persons // 2, seed=seed + 7 * n_persons, n_misconceptions=0).responses
        first, second = np.split(both.codes, 2)
        return replace(both, codes=np.r_[first, np.where(rng.random(first.shape) < 0.6, first, second)])
    if name == "rows repeated":  # twelve items, and a fifth of the rows are entered twice
        short = planted(
            n_persons * 5 // 6, seed=seed + 7 * n_persons, n_items=12, n_misconceptions=0
        ).responses
        again = rng.permutation(short.n_persons)[: n_persons // 6]
        return fs.Responses.from_codes(np.r_[short.codes, short.codes[again]], short.items)
    model = spline_curves(data)
    chances = np.exp(model.log_probabilities(rng.standard_normal(n_persons)))
    columns = [
        (chances[model.layout.rows(i)].cumsum(axis=0)[:-1] < rng.random(n_persons)).sum(axis=0)
        for i in range(len(model.items))
    ]
    return fs.Responses.from_codes(np.column_stack(columns), model.items)


@cache
def spline_curves(data: Path) -> object:
    return fs.fit_curves(read(data, "swesat13b"), blanks="ignore").model


def rules(args: argparse.Namespace) -> None:
    """How many findings and leads show each known rule, as filed and then with items and options shuffled."""
    for name in chosen(args, ("fractions", "kids_arc", "probability", "balance")):
        responses = read(args.data, name)
        truth = pd.read_csv(args.data / name / "truth.csv", dtype=str)
        known = {
            rule: set(zip(rows["item"], rows["option"], strict=True)) for rule, rows in truth.groupby("name")
        }
        counts = {rule: [] for rule in known}
        for seed in (None, *args.seeds):
            found = fs.find_misconceptions(responses if seed is None else shuffled(responses, seed))
            for rule, options in known.items():
                tables = ("options", "leads") if hasattr(found, "leads") else ("options",)
                showing = [
                    sum(
                        len(unmarked(own) & options) >= max(3, 0.6 * len(own))
                        for own in option_sets(found, table)
                    )
                    for table in tables
                ]
                counts[rule].append("+".join(map(str, showing)))
        for rule, cells in counts.items():
            print(f"{name} | {rule} | findings+leads:", *cells, flush=True)


def shuffled(responses: fs.Responses, seed: int) -> fs.Responses:
    """Items in another order, and a random mark before each label, which changes the labels' order."""
    rng, items = np.random.default_rng(seed), []
    order = rng.permutation(responses.n_items)
    for item in (responses.items[place] for place in order):
        new = {label: f"{rng.integers(1000):03}~{label}" for label in item.options}
        key, pooled = tuple(new[label] for label in item.key), getattr(item, "pooled", "")
        items.append(
            fs.Item(item.name, tuple(new.values()), key, **({"pooled": new[pooled]} if pooled else {}))
        )
    return fs.Responses.from_codes(responses.codes[:, order], items)


def unmarked(options: set) -> set:
    return {(item, option.rpartition("~")[2]) for item, option in options}


def strong(args: argparse.Namespace) -> None:
    cases = {
        "on 10 of 30 items": {"n_rule_items": 10},
        "on 6 of 12 items": {"n_rule_items": 6, "n_items": 12},
        "all on one letter": {"n_rule_items": 6, "one_letter": True},
        "held by 65%": {"n_rule_items": 10, "share": 0.65},
        "correlated 0.9 with low ability": {"n_rule_items": 6, "link": 0.9},
    }
    for name in chosen(args, cases):
        for n_persons in args.people or (1000,):
            totals = np.zeros(2, dtype=int)
            for seed in args.seeds:
                responses, rule, _ = class_with_rule(n_persons, seed=seed, **cases[name])
                totals += match_planted([rule], sparse(responses, (rule,)))
            print(
                f"{name} | {n_persons} | found {totals[0]}/{len(args.seeds)}, false {totals[1]}", flush=True
            )


def change(args: argparse.Namespace) -> None:
    """The truth for whichever options were found is their change among 50,000 people on the same test."""
    settings = {
        "300 people, 15% absent": (300, {"absent": 0.15}, [None]),
        "600 people in 12 courses that differ": (600, {"n_courses": 12, "course_sd": 0.5}, [None, ""]),
        "1,500 people, 25% drop out, no change": (
            1500,
            {"dropout": 0.25, "change": 0, "learning": 0},
            [None],
        ),
    }
    for name in chosen(args, settings):
        n_persons, design, clusters = settings[name]
        covered = {(cluster, rows): [] for cluster in clusters for rows in ("headline", "all")}
        for seed in args.seeds:
            course = planted_course(n_persons, seed=seed, n_misconceptions=3, **design)
            found = fs.find_misconceptions(course.responses)
            sets = option_sets(found)
            matching = [k for k, options in enumerate(sets) if match_planted(course.sets[:1], [options])[0]]
            if not matching:
                continue
            everyone = planted_course(
                50_000, seed=seed, n_misconceptions=3, **{**design, "n_courses": 50_000, "dropout": 0}
            )
            before, after = true_shares(everyone.responses, sets[matching[0]])
            truth = {"change": after - before, "gain": 1 - after / before}
            for (cluster, rows), hits in covered.items():
                compared = fs.compare_misconceptions(found, occasion="occasion", cluster=cluster)
                changes = compared.headline if rows == "headline" else compared.changes
                row = changes[changes["misconception"] == found.names[matching[0]]].iloc[0]
                hits.append([row[f"{key}_low"] <= x <= row[f"{key}_high"] for key, x in truth.items()])
        for (cluster, rows), hits in covered.items():
            rates = f"change, gain covered: {np.mean(hits, axis=0)} of {len(hits)}"
            print(f"{name} | cluster {cluster} | {rows} | {rates}")


def true_shares(responses: fs.Responses, options: set) -> pd.Series:
    names = responses.item_names
    counts = sum(responses.codes[:, names.index(i)] == responses.item(i).options.index(o) for i, o in options)
    shares = pd.Series(counts / len({item for item, _ in options}))
    return shares.groupby(responses.people["occasion"]).mean()[["pre", "post"]]


def power(args: argparse.Namespace) -> None:
    """Plant one misconception of four options, at the slope that a data set without any calls detectable."""
    for n_persons in args.people or (150, 300, 1000):
        found, slopes = 0, []
        for seed in args.seeds:
            empty = fs.find_misconceptions(planted(n_persons, seed=seed, n_misconceptions=0).responses)
            slopes.append(slope := np.nan_to_num(empty.detectable["least_slope"][1], nan=3))
            truth = planted(n_persons, seed=seed, n_misconceptions=1, sizes=(4, 4), strength=(slope, slope))
            found += match_planted(truth.sets, METHODS["sparse"](truth.responses))[0]
        print(n_persons, f"| slope {np.median(slopes):.2f} | found {found}/{len(args.seeds)}", flush=True)


def real(args: argparse.Namespace) -> None:
    for name in chosen(args, REAL):
        for method in {"sparse", "rotation"}.intersection(args.methods):
            first, second = (fs.find_misconceptions(read(args.data, name), method, seed) for seed in (0, 1))
            print(f"\n{name}: seeds agree {option_sets(first) == option_sets(second)}")
            print(first)
            print(
                first.lookalikes.drop(columns="detail").to_string(
                    max_colwidth=70, float_format="{:.2f}".format
                )
            )


def read(data: Path, name: str) -> fs.Responses:
    return fs.read(data / name / "responses.csv", key=data / name / "key.csv")


def chosen(args: argparse.Namespace, names: object) -> list[str]:
    return [name for name in names if not args.only or any(part in name for part in args.only)]


def main() -> None:
    studies = {
        "planted": standard,
        **{study.__name__: study for study in (designs, null, rules, strong, change, power, real)},
    }
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("study", choices=studies)
    parser.add_argument("--data", type=Path, help="the folder of real data sets")
    parser.add_argument("--people", type=int, nargs="+")
    parser.add_argument("--methods", nargs="+", choices=METHODS, default=list(METHODS))
    parser.add_argument("--only", nargs="+", help="run the cases whose names contain one of these")
    parser.add_argument("--first-seed", type=int, default=1000)
    parser.add_argument("--repeats", type=int, default=20)
    args = parser.parse_args()
    args.seeds = range(args.first_seed, args.first_seed + args.repeats)
    studies[args.study](args)
    if LEADS:
        leads = pd.DataFrame(LEADS, columns=["probability", "real"])
        bands = leads.groupby(pd.cut(leads["probability"], [0, 0.25, 0.4, 0.6]), observed=True)
        print(
            "leads:",
            *(
                f"{len(own)} of mean {own['probability'].mean():.2f}, {own['real'].sum()} real;"
                for _, own in bands
            ),
        )


if __name__ == "__main__":
    main()
