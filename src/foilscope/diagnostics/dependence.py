"""What pairs of items share: their mutual information, and the part of it that ability does not explain.

Everything comes from each pair's two-way table of answers. Its entropies are those of Ramsay and colleagues'
Table 1. If the two items are independent given ability, and N(q) people at node q answered both, then
options a and b are expected together

    expected[a, b] = sum over nodes q of N(q) P(a | q) P(b | q)

times. The table is tested against that by G² = 2 sum(observed log(observed / expected)).

An array over pairs runs in the order of `np.triu_indices`. Pairs that nobody answered cost next to nothing.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.special import chdtrc

from foilscope.arrays import Codes, Counts, Floats, Indices, Mask, Probabilities
from foilscope.core.layout import Layout, is_spoilt
from foilscope.core.pairs import pair_counts
from foilscope.curves import CurveModel, Curves, fit_curves, shares_of_nodes
from foilscope.diagnostics.strata import OptionCurves
from foilscope.errors import InputError
from foilscope.notes import Note
from foilscope.parallel import block_threads
from foilscope.responses import Missing, Responses
from foilscope.screening import Routing, find_routing
from foilscope.summary import Summarised

# The most options that a test may have in all. The table of their pairs then takes 0.6 GB.
MAX_OPTIONS_IN_ALL = 12_000
# The most pairs that are written to a table, besides the dependent ones. These are all pairs of 200 items.
_MOST_TABULATED = 20_000
# The fewest people for whom a pair is tested. With fewer, G² is far from chi-square.
_FEWEST_PEOPLE = 20
# The least effect that is named. Below it, a very large sample would report the curves' own slight misfit.
_SMALLEST_EFFECT = 0.05
# Two items are *twins*, which nearly repeat each other, if their effect is this large.
_TWIN_EFFECT = 0.5
# They are also twins if their mutual information is over this share of their joint entropy.
_TWIN_OVERLAP = 0.3
# That information must then add up to this many nats over the people, which chance cannot give.
_TWIN_NATS = 30.0
# If over this share of the pairs depend on each other, the cause lies in the whole test.
_WIDESPREAD_SHARE = 1 / 3
# They must also be more than this many, since a few pairs are a large share of a short test's.
_WIDESPREAD_PAIRS = 10

# The expected tables are smooth in ability, so about this many of a model's nodes are enough for them.
_N_NODES = 16
# The steps of iterative proportional fitting. The margins nearly agree from the start, so a few are enough.
_RAKING_STEPS = 4
_PERSONS_AT_ONCE = 20_000
# The multiples of this number, less their whole parts, fill (0, 1) as evenly as any sequence can.
_GOLDEN_RATIO = (1 + 5**0.5) / 2
# This is added to a count before its logarithm is taken, so that 0 log 0 is 0.
_TINY = 1e-30

# A band is the people between two percentiles of the score.
Band = tuple[float, float]
_EVERYONE = (0, 100)


@dataclass(frozen=True, eq=False, repr=False)
class Dependence(Summarised):
    """What every pair of items shares. Entropies are in nats.

    entropy  each item's entropy, among the people in the band who answered it
    pairs    a row per pair of items, with the columns below
    band     the percentiles of the score between which people were counted
    notes    a note if so many pairs depend on each other that the whole test is the cause

    item_1, item_2      the names of the two items
    people              how many answered both; the other columns describe these people
    joint_entropy       the entropy of the pair of answers
    mutual_information  what one answer tells of the other
    excess              the mutual information beyond what the score and chance explain
    effect              the correlation that two normal variables would have if they shared that much
    p_value             that of the G² test, adjusted for the number of pairs by Holm's method
    dependent           whether the pair is significant, with an effect that is not trifling
    """

    entropy: pd.Series
    pairs: pd.DataFrame
    band: Band
    notes: tuple[Note, ...] = ()

    @property
    def dependent(self) -> pd.DataFrame:
        """The pairs that depend on each other beyond chance, strongest first."""
        return self.pairs[self.pairs["dependent"]].sort_values("effect", ascending=False, ignore_index=True)

    def matrix(self, measure: str = "mutual_information") -> pd.DataFrame:
        """Return one `measure` of `pairs` as a table of items by items.

        The diagonal holds each item's own entropy for the two entropy measures, and is missing otherwise.
        """
        entropy_measures = ("mutual_information", "joint_entropy")
        measures = (*entropy_measures, "excess", "effect")
        if measure not in measures:
            raise InputError(f"The measure must be one of {', '.join(measures)}, not {measure!r}.")
        names = self.entropy.index
        values = np.full((len(names), len(names)), np.nan)
        if measure in entropy_measures:
            np.fill_diagonal(values, self.entropy.to_numpy())
        first, second = np.triu_indices(len(names), 1)
        values[first, second] = values[second, first] = self.pairs[measure]
        return pd.DataFrame(values, names, names)

    def tables(self) -> dict[str, pd.DataFrame]:
        """Return the table of pairs by name. A long test keeps only the dependent and strongest pairs."""
        rank = self.pairs["effect"].rank(method="first", ascending=False, na_option="bottom")
        return {"item_pairs": self.pairs[self.pairs["dependent"] | (rank <= _MOST_TABULATED)]}

    def _summary(self) -> tuple[list[str], pd.DataFrame]:
        heading = f"Item pairs, percentiles {self.band[0]:g} to {self.band[1]:g} of the score"
        count = f"{len(self.dependent):,} of {len(self.pairs):,} depend on each other given the score"
        return [heading, count, *(note.message for note in self.notes)], self.dependent.head(10)


def item_dependence(source: Curves | Responses, band: Band = _EVERYONE, level: float = 0.05) -> Dependence:
    """Measure what all pairs of items share, and name those that depend on each other given the score.

    source  fitted curves, or responses to fit them to
    band    the percentiles of the score between which people count; (80, 100) is the top fifth
    level   the most that the chance may be of naming any pair when all are independent given the score
    """
    if not 0 <= band[0] < band[1] <= 100:
        raise InputError(f"A band runs upwards between percentiles 0 and 100, unlike {band}.")
    if not 0 < level < 1:
        raise InputError(f"The level must lie between 0 and 1, not {level}.")
    responses = source if isinstance(source, Responses) else source.responses
    n_options = int(responses.n_options.sum())
    if n_options > MAX_OPTIONS_IN_ALL:
        raise InputError(
            f"Item pairs are limited to {MAX_OPTIONS_IN_ALL:,} options in all; these items have "
            f"{n_options:,}."
        )
    curves = fit_curves(source) if isinstance(source, Responses) else source
    return measure_dependence(curves, find_routing(curves), band, level)


def measure_dependence(
    curves: Curves, routing: Routing | None, band: Band = _EVERYONE, level: float = 0.05
) -> Dependence:
    """Do the work of `item_dependence`, for a caller that has checked the arguments.

    curves       the fitted curves, with their responses
    routing      how the items were given out; None unless they were chosen to suit each person
    band, level  as for `item_dependence`
    """
    responses = curves.responses
    layout = curves.model.layout
    counts = pair_counts(_codes_in_band(curves, band), layout.n_options)
    item_entropies = _item_entropies(layout, counts)
    shared = _pair_entropies(layout, counts)

    # The test leaves out blanks. With everyone in the band, its tables are a part of the same counts.
    if layout.blank_option:
        counts = counts[layout.without_blanks].compress(layout.without_blanks, axis=1)
    observed = counts if tuple(band) == _EVERYONE else None
    # The test needs the marginal splines. Under Bock's straight lines a bend would pose as dependence, and
    # the curves of the method "cycle" have absorbed some of the dependence that there is.
    splines = curves if curves.method == "marginal" else fit_curves(responses, blanks="ignore")
    model = splines.model.without_blanks()
    first, second = np.triu_indices(responses.n_items, 1)
    # Routing selects people by their answers, which alone would make a pair look dependent.
    testable = ~routing.linked_items[first, second] if routing else np.ones(len(first), dtype=bool)

    tests = _test_pairs(_deviances(model, responses.codes, band, observed), testable, level)
    twins = _find_twins(shared, tests)
    if twins.any():
        tests = _test_pairs(_deviances_despite_twins(twins, model, responses, band), testable, level)

    names = pd.Index(responses.item_names, name="item")
    labels = {"item_1": names[first], "item_2": names[second]}
    pairs = pd.DataFrame(labels | shared._asdict() | tests._asdict())
    return Dependence(pd.Series(item_entropies, names, name="entropy"), pairs, band, _notes(pairs))


def holm(p_values: Probabilities) -> Probabilities:
    """Return Holm's adjusted `p_values`: the k-th smallest of n, times n - k + 1, as a running maximum."""
    order = np.argsort(p_values)
    multipliers = np.arange(len(order), 0, -1)
    adjusted = np.empty_like(p_values)
    adjusted[order] = np.maximum.accumulate(p_values[order] * multipliers)
    return np.minimum(adjusted, 1)


def _notes(pairs: pd.DataFrame) -> tuple[Note, ...]:
    """Return a note if dependence is so widespread that single pairs are not to blame."""
    n_dependent = pairs["dependent"].sum()
    n_tested = pairs["p_value"].count()
    if n_dependent <= max(_WIDESPREAD_SHARE * n_tested, _WIDESPREAD_PAIRS):
        return ()
    message = (
        f"{n_dependent:,} of {n_tested:,} item pairs depend on each other given the score. So many point to "
        "the whole test, such as a second trait or copied answer sheets, more than to single pairs."
    )
    return (Note("widespread_dependence", message),)


# The two-way tables and their entropies


def _codes_in_band(curves: Curves, band: Band) -> Codes:
    """Return the answers of those in the band. A blank becomes the last option if the curves have one."""
    in_band = curves.responses.answered
    if tuple(band) != _EVERYONE:
        scores = curves.scores["index"]
        percentiles = (100 * (scores.rank() - 0.5) / scores.count()).to_numpy()
        in_band = (percentiles >= band[0]) & (percentiles < band[1])
    codes = curves.responses.codes if in_band.all() else curves.responses.codes[in_band]

    layout = curves.model.layout
    if layout.blank_option:
        codes = np.where(is_spoilt(codes), (layout.n_options - 1).astype(np.int8), codes)
    return codes


class _Tables(NamedTuple):
    """One item's two-way tables with some later items, which have equally many options.

    partners      (tables,) the positions of those later items
    partner_rows  (their options, tables) their options' rows in the layout
    pairs         (tables,) each pair's position among all pairs
    counts        (its options, their options, tables) how many chose both options
    """

    partners: Indices
    partner_rows: Indices
    pairs: Indices
    counts: Floats


def _tables_with_later_items(item: int, layout: Layout, counts: Floats) -> Iterator[_Tables]:
    """Yield an item's tables with each later item that shares an answerer, from `counts` (rows, rows)."""
    item_counts = counts[layout.rows(item)]
    shares_an_answerer = np.add.reduceat(item_counts.sum(axis=0), layout.starts) > 0
    n_earlier_pairs = item * (2 * len(layout.items) - item - 1) // 2
    for group in layout.groups:
        is_partner = (group.items > item) & shares_an_answerer[group.items]
        if is_partner.any():
            partners = group.items[is_partner]
            partner_rows = group.rows[is_partner].T
            pairs = n_earlier_pairs + partners - item - 1
            yield _Tables(partners, partner_rows, pairs, item_counts.take(partner_rows, axis=1).astype(float))


def _n_pairs(layout: Layout) -> int:
    return len(layout.items) * (len(layout.items) - 1) // 2


class _PairEntropies(NamedTuple):
    """The columns of `Dependence.pairs` with these names, each (pairs,)."""

    people: Counts
    joint_entropy: Floats
    mutual_information: Floats


def _pair_entropies(layout: Layout, counts: Floats) -> _PairEntropies:
    """Return the entropies of every pair, from the table of `pair_counts` (rows, rows).

    The mutual information is H(first) + H(second) - H(joint), all among the people who answered both.
    """
    people, joint_sums, first_sums, second_sums = np.zeros((4, _n_pairs(layout)))

    def add_up(item: int) -> None:
        """Fill in the people and the sums of c log c, for one item's pairs with later ones."""
        for tables in _tables_with_later_items(item, layout, counts):
            first_margin = tables.counts.sum(axis=1)
            second_margin = tables.counts.sum(axis=0)
            people[tables.pairs] = first_margin.sum(axis=0)
            joint_sums[tables.pairs] = _c_log_c(tables.counts).sum(axis=0).sum(axis=0)
            first_sums[tables.pairs] = _c_log_c(first_margin).sum(axis=0)
            second_sums[tables.pairs] = _c_log_c(second_margin).sum(axis=0)

    with block_threads() as mapper:
        list(mapper(add_up, range(len(layout.items))))
    joint = _entropy(people, joint_sums)
    mutual = _entropy(people, first_sums) + _entropy(people, second_sums) - joint
    return _PairEntropies(people.astype(int), joint, np.maximum(mutual, 0))


def _item_entropies(layout: Layout, counts: Floats) -> Floats:
    """Return each item's entropy. The diagonal of `counts` (rows, rows) holds each option's choosers."""
    choosers = counts.diagonal().astype(float)
    return _entropy(layout.item_sums(choosers), layout.item_sums(_c_log_c(choosers)))


def _c_log_c(counts: Floats) -> Floats:
    return counts * np.log(counts + _TINY)


def _entropy(people: Floats, c_log_c_sums: Floats) -> Floats:
    """Return H = log n - sum(c log c) / n for counts c that add up to n people; NaN if there are none."""
    people = np.where(people > 0, people, np.nan)
    return np.maximum(np.log(people) - c_log_c_sums / people, 0)


# The test of independence given ability


class _PairTests(NamedTuple):
    """The columns of `Dependence.pairs` with these names, each (pairs,)."""

    excess: Floats
    effect: Floats
    p_value: Probabilities
    dependent: Mask


def _test_pairs(deviances: Floats, testable: Mask, level: float) -> _PairTests:
    """Test the `testable` pairs at this `level`, given the result of `_deviances`.

    G² / 2n is the mutual information beyond the curves', and df / 2n is what chance adds to it. Two normal
    variables with a correlation r share -log(1 - r²) / 2 nats. So

        excess = (G² - df) / 2n        effect = sqrt(1 - exp(-2 excess))
    """
    people, freedom, _ = deviances
    tested = testable & (people >= _FEWEST_PEOPLE) & (freedom > 0)
    people, freedom, g_squared = deviances[:, tested]
    excess, p_value = np.full((2, len(tested)), np.nan)
    excess[tested] = np.maximum(g_squared - freedom, 0) / (2 * people)
    p_value[tested] = holm(chdtrc(freedom, g_squared))
    effect = np.sqrt(1 - np.exp(-2 * excess))
    return _PairTests(excess, effect, p_value, dependent=(p_value < level) & (effect >= _SMALLEST_EFFECT))


def _deviances(model: CurveModel, codes: Codes, band: Band, observed: Floats | None = None) -> Floats:
    """Return each pair's people, degrees of freedom and G², as (3, pairs).

    model     the curves, without blanks
    codes     (persons, items) the answers
    band      the percentiles of ability between which people count
    observed  (rows, rows) the table of `pair_counts`, if it is at hand and the band holds everyone
    """
    layout = model.layout
    stride = max(len(model.nodes) // (_N_NODES - 1), 1)
    prior = model.weights[::stride] / model.weights[::stride].sum()
    curves = model.probabilities(model.nodes[::stride]).astype(np.float32)
    answerers = _answerers_by_node(OptionCurves(layout, curves), prior, codes, band)
    if observed is None:
        observed = pair_counts(codes, layout.n_options, answerers.weights)
    deviances = np.zeros((3, _n_pairs(layout)))

    def compare(item: int) -> None:
        """Fill in one item's pairs with later ones."""
        for tables in _tables_with_later_items(item, layout, observed):
            # The people are (tables, nodes), and the choosers (the partner's options, tables, nodes).
            people = np.add(answerers.with_gaps[:, item, tables.partners].T, answerers.complete, order="C")
            choosers = curves.take(tables.partner_rows, axis=0) * people
            expected = curves[layout.rows(item)] @ choosers.reshape(-1, len(prior)).T
            deviances[:, tables.pairs] = _g_squared(tables.counts, expected.reshape(tables.counts.shape))

    with block_threads() as mapper:
        list(mapper(compare, range(len(layout.items))))
    return deviances


def _g_squared(observed: Floats, expected: Floats) -> tuple[Floats, Floats, Floats]:
    """Return the people, the degrees of freedom and G² of each table, from two (options, options, tables).

    Only the association is on trial, so the expected table is first scaled to the observed margins.
    """
    first_margin = observed.sum(axis=1)
    second_margin = observed.sum(axis=0)
    expected = np.add(expected, _TINY, dtype=float)
    second_scales = np.ones_like(second_margin)
    for _ in range(_RAKING_STEPS):
        first_scales = first_margin / np.einsum("abt,bt->at", expected, second_scales)
        second_scales = second_margin / np.einsum("abt,at->bt", expected, first_scales)
    expected = expected * first_scales[:, None] * second_scales

    log_ratios = np.log((observed + _TINY) / (expected + _TINY))
    g_squared = 2 * np.einsum("abt,abt->t", observed, log_ratios)
    first_freedom = (first_margin > 0).sum(axis=0) - 1
    second_freedom = (second_margin > 0).sum(axis=0) - 1
    return first_margin.sum(axis=0), first_freedom * second_freedom, np.maximum(g_squared, 0)


class _Answerers(NamedTuple):
    """N(q), the people at each node who answered both of two items. It is the sum of the first two arrays.

    complete   (nodes,) those who answered every item
    with_gaps  (nodes, items, items) the others
    weights    (persons,) each person's chance of being in the band; None if the band holds everyone
    """

    complete: Floats
    with_gaps: Floats
    weights: Probabilities | None


def _answerers_by_node(curves: OptionCurves, prior: Probabilities, codes: Codes, band: Band) -> _Answerers:
    """Spread the people over the nodes by their posteriors, under this `prior` (nodes,).

    A person counts by their posterior chance of being inside the band. A band of estimated scores would
    select on the very answers being tested, and so make them look dependent. A person with gaps counts at one
    node, drawn from their posterior, which saves a sum over all nodes for each of their pairs of items.
    """
    model = curves.ability_model(np.log(prior))
    node_shares_in_band = shares_of_nodes(prior, np.array(band) / 100)[:, 0].astype(np.float32)
    chances_in_band = np.empty(len(codes), np.float32)
    drawn_nodes = np.full(len(codes), -1, np.int8)

    def spread_block(start: int) -> Floats:
        """Draw the nodes of a block's people with gaps, and return the summed posteriors of the others."""
        rows = slice(start, start + _PERSONS_AT_ONCE)
        posteriors = model.posterior(codes[rows]).probabilities * node_shares_in_band
        chances_in_band[rows] = posteriors @ np.ones_like(node_shares_in_band)
        has_gaps = codes[rows].min(axis=1) < 0
        drawn_nodes[rows][has_gaps] = _draw_nodes(posteriors[has_gaps])
        return ~has_gaps @ posteriors

    with block_threads() as mapper:
        block_sums = list(mapper(spread_block, range(0, len(codes), _PERSONS_AT_ONCE)))
    weights = None if tuple(band) == _EVERYONE else chances_in_band

    n_items = codes.shape[1]
    with_gaps = np.zeros((len(prior), n_items, n_items), dtype=np.float32)
    for node in np.unique(drawn_nodes[drawn_nodes >= 0]):
        persons = np.flatnonzero(drawn_nodes == node)
        # The answers are counted as if each item had one option, which everyone chose who answered it.
        answered = np.minimum(codes[persons], 0)
        node_weights = None if weights is None else weights[persons]
        with_gaps[node] = pair_counts(answered, np.ones(n_items, int), node_weights)
    return _Answerers(np.sum(block_sums, axis=0), with_gaps, weights)


def _draw_nodes(posteriors: Probabilities) -> Indices:
    """Draw a node from each of the `posteriors` (persons, nodes), which need not sum to one.

    People of like ability take evenly spread quantiles. That leaves less noise than random draws would, and
    the order of the rows does not matter.
    """
    cumulative = posteriors.cumsum(axis=1)
    ability_ranks = cumulative.sum(axis=1).argsort().argsort()
    quantiles = (0.5 + ability_ranks * _GOLDEN_RATIO) % 1
    targets = quantiles * cumulative[:, -1]
    return (cumulative < targets[:, None]).sum(axis=1)


# Items that nearly repeat each other


def _find_twins(shared: _PairEntropies, tests: _PairTests) -> Mask:
    """Return whether the items of each pair nearly repeat each other.

    If they have captured the score, it explains their dependence, and only their raw overlap shows it.
    """
    overlap_is_large = shared.mutual_information > _TWIN_OVERLAP * shared.joint_entropy
    overlap_is_sure = shared.mutual_information * shared.people > _TWIN_NATS
    effect_is_large = tests.dependent & (tests.effect >= _TWIN_EFFECT)
    return (overlap_is_large & overlap_is_sure) | effect_is_large


def _deviances_despite_twins(twins: Mask, model: CurveModel, responses: Responses, band: Band) -> Floats:
    """Return `_deviances` under curves that the `twins` (pairs,) have not pulled towards themselves.

    That pull hides their own dependence and invents others. So the curves are fitted again without the
    earlier item of each pair of twins, and again without the later. A pair is tested under a refit that has
    both its items. The twins themselves are tested with the curves that each had in the other's absence.
    """
    coefficients = model.coefficients.copy()
    under_refits = []
    for item_of_pair in np.triu_indices(responses.n_items, 1):
        codes = responses.codes.copy()
        codes[:, item_of_pair[twins]] = Missing.NOT_SHOWN
        refit = fit_curves(replace(responses, codes=codes), blanks="ignore").model
        coefficients[refit.seen] = refit.coefficients[refit.seen]
        under_refits.append(_deviances(refit, codes, band))

    deviances = _deviances(replace(model, coefficients=coefficients), responses.codes, band)
    for under_refit in under_refits:
        people = under_refit[0]
        deviances = np.where(people > 0, under_refit, deviances)
    return deviances
