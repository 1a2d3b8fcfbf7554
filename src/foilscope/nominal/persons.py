"""The persons' half of a variational sweep, for one block of people at a time.

For an item with C options and tendencies t, the expected log-sum-exp is taken as

    max over shares p of   p . t + entropy(p) + g(p . u),     g(s) = s / (1 + sqrt(1 + 4 s / C)),

where u_c is the posterior variance of t_c - p . t. With g(s) = s / 2 this is the bound of Knowles and Minka
(2011), which shrinks weak dimensions too far; the root removes most of its second-order slack. The best
shares are softmax(t + tilts), tilts = g' u. Curvature is a sum over pairs of options, weighted by
2 g' p_c p_k, so all persons' Hessians are one matrix product, and so are all items'.
"""

from dataclasses import dataclass, fields

import numpy as np

from foilscope.arrays import Floats, Ints
from foilscope.nominal.layout import Group, Layout
from foilscope.nominal.symmetric import invert, pack_form, places, triangle

_BLOCK_CELLS = 160_000
_LONGEST_STEP = 1.5
# Shares under e ** -30 are nothing, and their products would be slow subnormal numbers.
_LOWEST_LOGIT = -30


@dataclass(eq=False)
class Block:
    """The state of some people, who lie on the last axis. A constant 1 follows their abilities.

    codes (persons, items); means (dims + 1, persons); moments (packed, persons), the second moments of
    the same vectors; tilts (rows, persons), kept between sweeps as they converge.
    """

    codes: Ints
    means: Floats
    moments: Floats
    tilts: Floats | None = None

    @classmethod
    def at(cls, codes: Ints, abilities: Floats) -> "Block":
        means = np.vstack([abilities.T, np.ones(len(codes))]).astype(np.float32)
        rows, columns = triangle(len(means))
        return cls(codes, means, means[rows] * means[columns])

    def covariances(self) -> Floats:
        rows, columns = triangle(len(self.means) - 1)
        return self.moments[: len(rows)] - self.means[rows] * self.means[columns]


@dataclass(frozen=True, eq=False)
class ItemTerms:
    """What persons need of the items. The basis changes between sweeps while blocks stay as they were.

    weights (rows, dims + 1); pair_moments (packed, pairs), of the differences between two options' weights;
    carry takes a block's means to the present basis, and `lagged_*` act on blocks as they are.
    """

    weights: Floats
    pair_moments: Floats
    carry: Floats
    lagged_pair_forms: Floats

    @classmethod
    def of(cls, layout: Layout, weights: Floats, pair_covariances: Floats, carry: Floats) -> "ItemTerms":
        differences = layout.pair_differences(weights)
        pair_moments = pair_covariances + differences[:, :, None] * differences[:, None, :]
        rows, columns = triangle(weights.shape[1])
        arrays = weights, pair_moments[:, rows, columns].T, carry, pack_form(carry.T @ pair_moments @ carry)
        return cls(*(np.ascontiguousarray(array, dtype=np.float32) for array in arrays))


@dataclass(frozen=True, eq=False)
class Sums:
    """All that the items need of the persons. `fit` is the expected log-likelihood before the step."""

    targets: Floats
    pair_curvatures: Floats
    moments: Floats
    evidence: Floats
    log_determinant: float
    fit: float

    def __add__(self, other: "Sums") -> "Sums":
        return Sums(*(getattr(self, f.name) + getattr(other, f.name) for f in fields(self)))


def split(codes: Ints, layout: Layout, abilities: Floats) -> list[Block]:
    """Blocks small enough to stay in the processor's cache, and even in number to suit threads."""
    size = max(_BLOCK_CELLS // layout.n_rows, 256)
    n_blocks = 1 if len(codes) <= size else 2 * -(-len(codes) // (2 * size))
    parts = zip(np.array_split(codes, n_blocks), np.array_split(abilities, n_blocks), strict=True)
    return [Block.at(*part) for part in parts]


def sweep(block: Block, layout: Layout, terms: ItemTerms) -> Sums:
    """Move each person by one Newton step, in place, and sum what the items' step needs."""
    targets, pair_weights, fit = expand(block, layout, terms)
    covariance, log_determinants = step(block, terms, targets, pair_weights)
    means, variances = block.means[:-1], np.einsum("ddn->dn", covariance)
    return Sums(
        targets=(targets @ block.means.T).astype(float),
        pair_curvatures=(pair_weights @ block.moments.T).astype(float),
        moments=block.moments.sum(axis=1, dtype=float),
        # Savage and Dickey's ratio: what each dimension gains over holding everyone at zero on it.
        evidence=(means * means / variances + np.log(variances)).sum(axis=1, dtype=float) / 2,
        log_determinant=float(log_determinants.sum(dtype=float)),
        fit=fit,
    )


def expand(block: Block, layout: Layout, terms: ItemTerms) -> tuple[Floats, Floats, float]:
    """The fit as a quadratic in the tendencies: its linear terms, its pair weights, and its value."""
    tendencies = (terms.weights @ terms.carry) @ block.means
    pair_weights = terms.lagged_pair_forms @ block.moments
    targets = layout.one_hot(block.codes).astype(np.float32)
    fit = float(np.vdot(targets, tendencies))
    if block.tilts is None:
        block.tilts = np.zeros_like(tendencies)
    for group in layout.groups:
        view = group.options_of
        fit -= _expand_group(
            group, view(tendencies), view(block.tilts), view(targets), group.pairs_of(pair_weights)
        )
    return targets, pair_weights, fit


def step(block: Block, terms: ItemTerms, targets: Floats, pair_weights: Floats) -> tuple[Floats, Floats]:
    """Maximise the quadratic over each person's normal; return its covariance and log determinant."""
    n_dims = terms.weights.shape[1] - 1
    rows, columns = triangle(n_dims + 1)
    n_packed = len(rows) - n_dims - 1
    curvature = terms.pair_moments @ pair_weights
    curvature[places(n_dims).diagonal()] += 1
    covariance, log_determinants = invert(curvature, n_dims)

    pull = terms.weights[:, :-1].T @ targets - curvature[n_packed:-1]
    means = terms.carry @ block.means
    move = np.einsum("den,en->dn", covariance, pull) - means[:-1]
    means[:-1] += move * (_LONGEST_STEP / np.maximum(np.sqrt((move * move).sum(axis=0)), _LONGEST_STEP))
    block.means, block.moments = means, means[rows] * means[columns]
    block.moments[:n_packed] += covariance[triangle(n_dims)]
    return covariance, log_determinants


def _expand_group(group: Group, tendencies: Floats, tilts: Floats, targets: Floats, pairs: Floats) -> float:
    """In place: `pairs` turns from mean squared differences into weights, `targets` from choices into
    linear terms, and `tilts` moves toward its fixed point. Returns the summed expected log-sum-exp."""
    answered = targets.sum(axis=0)
    shares, log_sum = _softmax(tendencies + tilts)
    tendencies -= _dot(shares, tendencies)
    move, spread = _variances(group, tendencies, shares, pairs)
    softening = 1 / np.sqrt(1 + spread * (4 / group.n_options))
    log_sum += spread * softening / (1 + softening) - _dot(shares, tilts)
    move *= softening / 2
    # A wide posterior raises the curvature, which narrows it again: undamped, large tilts would swing.
    damping = np.maximum(move, tilts)
    damping += (1 + spread * softening) / 2
    move -= tilts
    move /= damping
    move *= 0.5
    tilts += move

    shares *= answered
    softened = shares * softening
    for gap, rows in group.gaps():
        np.multiply(shares[:-gap], softened[gap:], out=pairs[rows])
    tendencies *= softened
    targets -= shares
    targets += tendencies
    return float(np.vdot(answered, log_sum))


def _variances(group: Group, centred: Floats, shares: Floats, squared_gaps: Floats) -> tuple[Floats, Floats]:
    """u for each option, and its average under the shares."""
    variances = centred * centred
    between = _dot(shares, variances)
    np.negative(variances, out=variances)
    for gap, rows in group.gaps():
        variances[:-gap] += squared_gaps[rows] * shares[gap:]
        variances[gap:] += squared_gaps[rows] * shares[:-gap]
    spread = np.maximum(_dot(shares, variances) - between, 0) / 2
    variances -= between + spread
    return variances, spread


def _softmax(logits: Floats) -> tuple[Floats, Floats]:
    """Over the first axis, overwriting `logits`; also the log normaliser."""
    top = logits.max(axis=0)
    logits -= top
    np.exp(np.maximum(logits, _LOWEST_LOGIT, out=logits), out=logits)
    total = logits.sum(axis=0)
    logits *= 1 / total
    return logits, top + np.log(total)


def _dot(first: Floats, second: Floats) -> Floats:
    return np.einsum("cin,cin->in", first, second)
