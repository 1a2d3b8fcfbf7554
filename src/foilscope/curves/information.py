"""The Fisher information of the coefficients, and the covariance that follows from it.

With N(q) people at node q, option probabilities p(q), and B(q) the products of the K functions there, an
item's information is

    H = sum over nodes of N (diag p - p p') ⊗ B

Held as a square matrix, that would cost the cube of the number of options to invert. But H is also the
information of a Poisson model of the counts in which the item has a free level at each node, once those
levels are profiled out (the Poisson trick). If the level may only be a combination of J functions f(q),

    H = D - U G^-1 U',    D_m = sum of N p_m B,    U_m = sum of N p_m f' ⊗ B,    G = sum of N f f' ⊗ B

where D has one K x K block for each option m. The cost is then linear in the options. The functions are the
constant and the probabilities of the item's J - 1 most popular options. So H is exact for an item of up to J
options, and otherwise takes the rarer options to keep their proportions.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from foilscope.arrays import Floats, Ints
from foilscope.core.layout import Layout
from foilscope.curves.likelihood import Expectation
from foilscope.curves.prior import Prior

# J for learning the prior and for the errors that are reported.
PRIOR_TERMS, ERROR_TERMS = 2, 4
# J K for a Newton step, which needs only a rough matrix, since the maximum does not depend on it.
STEP_WIDTH = 8
# Added to G, which is singular for an item that nobody answered or that has fewer than J options.
RIDGE = 1e-6
# People are grouped by their posterior mean of theta, in cells of this width.
CELL_WIDTH = 0.05
# The least variance of the kernel that averages over those cells, so that it always spans several.
LEAST_KERNEL_VARIANCE = 0.02


@dataclass(frozen=True)
class Covariance:
    """A covariance of coefficients in which items are independent.

    diagonal     (rows, K, K)
    left, right  (rows, K, R)

    The K x K block for options m and n of one item is left_m right_n', plus diagonal_m if m is n.
    """

    layout: Layout
    diagonal: Floats
    left: Floats
    right: Floats

    @classmethod
    def of_blocks(cls, layout: Layout, blocks: list[Floats], n_functions: int) -> "Covariance":
        """From whole matrices: one array (items, M K, M K) for each of the layout's groups."""
        left, right = np.zeros((2, layout.n_rows, n_functions, layout.n_options.max() * n_functions))
        for (_, rows), block in zip(layout.groups, blocks, strict=True):
            width = block.shape[1]
            left[rows, :, :width] = block.reshape(*rows.shape, n_functions, width)
            right[rows, :, :width] = np.eye(width).reshape(-1, n_functions, width)
        return cls(layout, np.zeros((layout.n_rows, n_functions, n_functions)), left, right)

    def __matmul__(self, values: Floats) -> Floats:
        """Multiply coefficients (rows, K), or several columns of them (rows, K, columns)."""
        columns = values.reshape(*values.shape[:2], -1)
        shared = self.layout.item_sums(self.right.mT @ columns)
        product = self.diagonal @ columns + self.left @ shared[self.layout.item_of]
        return product.reshape(values.shape)

    def by_option(self) -> Floats:
        """(rows, K, K): each option's own covariance."""
        return self.diagonal + self.left @ self.right.mT

    def less_sandwich(self, middle: Floats) -> "Covariance":
        """C - C B C, where C is this covariance and B has the symmetric blocks `middle` (rows, K, K).

        With C = A + L R', that is (A - A B A) + (L - C B L) R' - L (A B R)'.
        """
        weighted = self.diagonal @ middle
        left = np.concatenate([self.left - self @ (middle @ self.left), -self.left], axis=2)
        right = np.concatenate([self.right, weighted @ self.right], axis=2)
        return Covariance(self.layout, self.diagonal - weighted @ self.diagonal, left, right)

    def contrast_variances(self, rows: Ints, design: Floats, probabilities: Floats) -> Floats:
        """The variance of x_m - sum over n of p_n x_n, where x is a curve `coefficients @ design`.

        rows           (items, M) the options of some items of equal length
        design         (K, points)
        probabilities  (items, M, points), the p

        For logits x, that is the variance of log p_m. The result is (items, M, points).
        """
        own = np.einsum("imkp,kp->imp", self.diagonal[rows] @ design, design)
        of_mean = (probabilities**2 * own).sum(axis=1, keepdims=True)
        left, right = (design.T @ factor[rows] for factor in (self.left, self.right))
        for factor in (left, right):
            factor -= np.einsum("imp,impr->ipr", probabilities, factor)[:, None]
        return own * (1 - 2 * probabilities) + of_mean + np.einsum("impr,impr->imp", left, right)


def posterior_covariance(point: Expectation, moments: Floats, prior: Prior, n_terms: int) -> Covariance:
    """(H + P)^-1, for the information H at `point` and the prior's precision P, its mean taken as known.

    moments  (nodes, K, K), the B of the module's formula
    n_terms  its J

    With A = (D + P)^-1, Woodbury's identity gives A + A U (G - U' A U)^-1 U' A.
    """
    layout, (n_nodes, n_functions, _) = point.layout, moments.shape
    width = n_terms * n_functions
    flat_moments = moments.reshape(n_nodes, -1)
    terms = _level_terms(point, n_terms)
    weighted_terms = terms * point.totals[:, None]

    by_option = point.probabilities[:, None] * weighted_terms[layout.item_of]
    cross = (by_option.reshape(-1, n_nodes) @ flat_moments).reshape(-1, width, n_functions)
    cross = np.ascontiguousarray(cross.mT)
    by_item = weighted_terms[:, :, None] * terms[:, None]
    levels = (by_item.reshape(-1, n_nodes) @ flat_moments).reshape(-1, n_terms, n_terms, *moments.shape[1:])
    levels = levels.swapaxes(2, 3).reshape(-1, width, width) + RIDGE * np.eye(width)

    diagonal = np.linalg.inv(cross[:, :, :n_functions] + prior.row_precisions)
    right = diagonal @ cross
    left = np.empty_like(right)
    for items, rows in layout.groups:
        stacked_cross, stacked_right = (
            factor[rows].reshape(len(items), -1, width) for factor in (cross, right)
        )
        middle = np.linalg.inv(levels[items] - stacked_cross.mT @ stacked_right)
        left[rows] = (stacked_right @ middle).reshape(*rows.shape, n_functions, width)
    return Covariance(layout, diagonal, left, right)


def _level_terms(point: Expectation, n_terms: int) -> Floats:
    """(items, J, nodes): the constant, then the most popular options' probabilities, then zeros."""
    layout = point.layout
    terms = np.zeros((len(layout.items), n_terms, point.probabilities.shape[1]))
    terms[:, 0] = 1
    by_popularity = np.lexsort((-point.counts.sum(axis=1), layout.item_of))
    for term in range(1, n_terms):
        # An item's last option adds nothing, since the probabilities add up to the constant.
        has_more = layout.n_options > term
        terms[has_more, term] = point.probabilities[by_popularity[layout.starts[has_more] + term - 1]]
    return terms


def newton_solver(point: Expectation, design: Floats, prior: Prior) -> Callable[[Floats], Floats]:
    """The function that turns a gradient (rows, K) into the M step's Newton step at `point`.

    `design` is (K, nodes). The step allows for the prior's fitted mean. With C the covariance that takes the
    mean as known, and V = P Z (see `Prior`), Woodbury's identity gives the matrix

        C + C V (Z' P Z + P0 - V' C V)^-1 V' C
    """
    n_functions = len(design)
    n_terms = max(STEP_WIDTH // n_functions, 1)
    covariance = posterior_covariance(point, outer_products(design), prior, n_terms)
    columns = prior.mean_columns.reshape(-1, n_functions)
    solved = (covariance @ prior.mean_columns).reshape(-1, n_functions)
    middle = np.linalg.inv(prior.mean_information - columns.T @ solved)

    def solve(gradient: Floats) -> Floats:
        through_mean = solved @ (middle @ (gradient.ravel() @ solved))
        return covariance @ gradient + through_mean.reshape(gradient.shape)

    return solve


def outer_products(design: Floats) -> Floats:
    """From `design` (K, nodes) to (nodes, K, K): the moments B if everyone's theta were known."""
    return design.T[:, :, None] * design.T[:, None, :]


def observed_moments(means: Floats, nodes: Floats) -> Floats:
    """(nodes, K, K): the moments B when theta is known only as well as the answers tell it.

    The functions then enter through people's posterior `means` (persons, K). Their products are averaged
    around each node, by a normal kernel whose variance is the scores' error variance.
    """
    means = means.astype(float)
    cells = np.rint(means[:, 1] / CELL_WIDTH).astype(np.int16)
    order = np.argsort(cells, kind="stable")
    by_cell = np.split(means[order], np.flatnonzero(np.diff(cells[order])) + 1)
    sums = np.stack([part.T @ part for part in by_cell], axis=-1)

    # The first function is the constant one, and the second is theta.
    people = sums[0, 0]
    centres = sums[0, 1] / people
    error_variance = max(1 - (means[:, 1] ** 2).mean(), LEAST_KERNEL_VARIANCE)
    log_kernel = -((nodes[:, None] - centres) ** 2) / (2 * error_variance)
    kernel = np.exp(log_kernel - log_kernel.max(axis=1, keepdims=True))
    return (sums @ kernel.T / (kernel @ people)).T
