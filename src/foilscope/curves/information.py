"""The Fisher information of the coefficients, and the covariance that follows from it.

With N(q) people at node q, option probabilities p(q), and B(q) the K x K products of the grid's functions
there, an item's information is

    H = sum over nodes of N (diag p - p p') ⊗ B

Held as a square matrix, that would cost the cube of the number of options to invert. But H is also the
information of a Poisson model of the counts in which the item has a free level at each node, once those
levels are profiled out (the Poisson trick). If the level may only be a combination of J terms f(q),

    H = D - U G^-1 U',    D_m = sum of N p_m B,    U_m = sum of N p_m f' ⊗ B,    G = sum of N f f' ⊗ B

where D has one K x K block for each option m. The cost is then linear in the options. The terms are the
constant and the probabilities of the item's J - 1 most popular options. So H is exact for an item of up to J
options, and otherwise takes the rarer options to keep their proportions.
"""

from dataclasses import dataclass

import numpy as np

from foilscope.arrays import Floats, Indices, Probabilities
from foilscope.core.layout import Layout
from foilscope.curves.likelihood import Expectation

# Added to the diagonal of G, which is singular for an item that nobody answered or that has under J options.
RIDGE = 1e-6
# People are grouped by their posterior mean of theta in cells of this width, to average their moments.
CELL_WIDTH = 0.05
# The least variance of the kernel that averages over those cells, so that it always spans several.
LEAST_KERNEL_VARIANCE = 0.02


@dataclass(frozen=True)
class Covariance:
    """A covariance of the coefficients in which items are independent, held as a diagonal plus a product.

    layout       the options that the rows stand for
    diagonal     (rows, K, K), written A
    left, right  (rows, K, rank), written L and R

    The K x K block for options m and n of one item is L_m R_n', plus A_m if m is n.
    """

    layout: Layout
    diagonal: Floats
    left: Floats
    right: Floats

    @classmethod
    def from_matrices(cls, layout: Layout, matrices: list[Floats], n_functions: int) -> "Covariance":
        """Hold each item's whole covariance matrix, as L with the identity for R.

        layout       the options
        matrices     one array (items, M K, M K) for each of the layout's groups
        n_functions  K
        """
        shape = (layout.n_rows, n_functions, layout.n_options.max() * n_functions)
        left, right = np.zeros(shape), np.zeros(shape)
        for (_, rows), matrix in zip(layout.groups, matrices, strict=True):
            rank = matrix.shape[1]
            left[rows, :, :rank] = matrix.reshape(*rows.shape, n_functions, rank)
            right[rows, :, :rank] = np.eye(rank).reshape(-1, n_functions, rank)
        diagonal = np.zeros((layout.n_rows, n_functions, n_functions))
        return cls(layout, diagonal, left, right)

    def __matmul__(self, values: Floats) -> Floats:
        """Multiply `values` (rows, K), or several columns of them (rows, K, columns), by the covariance."""
        columns = values.reshape(*values.shape[:2], -1)
        by_item = self.layout.item_sums(self.right.mT @ columns)
        product = self.diagonal @ columns + self.left @ by_item[self.layout.item_of]
        return product.reshape(values.shape)

    def by_option(self) -> Floats:
        """Return the covariance of each option's coefficients with themselves, as (rows, K, K)."""
        return self.diagonal + self.left @ self.right.mT

    def less_sandwich(self, middle: Floats) -> "Covariance":
        """Return C - C W C, where C is this covariance and W has the symmetric blocks `middle` (rows, K, K).

        With C = A + L R', the result has the same form at twice the rank:

            (A - A W A) + (L - C W L) R' - L (A W R)'
        """
        weighted = self.diagonal @ middle
        reduced_left = self.left - self @ (middle @ self.left)
        return Covariance(
            layout=self.layout,
            diagonal=self.diagonal - weighted @ self.diagonal,
            left=np.concatenate([reduced_left, -self.left], axis=2),
            right=np.concatenate([self.right, weighted @ self.right], axis=2),
        )

    def contrast_variances(self, rows: Indices, design: Floats, probabilities: Probabilities) -> Floats:
        """Return the variance of x_m - sum over n of p_n x_n, for the curves x = `coefficients @ design`.

        If x are the logits, that is the variance of log p_m by the delta method. If they are the logits'
        slopes, it is that of the slope of log p_m. The result is (items, M, points).

        rows           (items, M) the options of some items with equally many
        design         (K, points)
        probabilities  (items, M, points) the p
        """
        # Under A the options are independent, with these variances.
        variances = np.einsum("imkp,kp->imp", self.diagonal[rows] @ design, design)
        mean_variance = (probabilities**2 * variances).sum(axis=1, keepdims=True)
        from_diagonal = variances * (1 - 2 * probabilities) + mean_variance

        # Under L R', the contrast can be taken of each factor separately.
        left = design.T @ self.left[rows]
        right = design.T @ self.right[rows]
        for factor in (left, right):
            factor -= np.einsum("imp,impr->ipr", probabilities, factor)[:, None]
        return from_diagonal + np.einsum("impr,impr->imp", left, right)


def posterior_covariance(
    e_step: Expectation, moments: Floats, precisions: Floats, n_terms: int
) -> Covariance:
    """Return (H + P)^-1, for the information H and the prior's precision P.

    With A = (D + P)^-1, Woodbury's identity gives

        A + A U (G - U' A U)^-1 U' A

    e_step      gives the counts N and the probabilities p
    moments     (nodes, K, K) the B, from `known_moments` or `observed_moments`
    precisions  (rows, K, K) the blocks of P
    n_terms     J
    """
    layout = e_step.layout
    cross, level_information = _poisson_information(e_step, moments, n_terms)
    _, n_functions, rank = cross.shape
    # The first term is the constant, so the first K columns of U are D.
    diagonal = np.linalg.inv(cross[:, :, :n_functions] + precisions)
    right = diagonal @ cross

    left = np.empty_like(right)
    for items, rows in layout.groups:
        item_cross = cross[rows].reshape(len(items), -1, rank)
        item_right = right[rows].reshape(len(items), -1, rank)
        middle = np.linalg.inv(level_information[items] - item_cross.mT @ item_right)
        left[rows] = (item_right @ middle).reshape(*rows.shape, n_functions, rank)
    return Covariance(layout, diagonal, left, right)


def _poisson_information(e_step: Expectation, moments: Floats, n_terms: int) -> tuple[Floats, Floats]:
    """Return the U (rows, K, J K) and the G (items, J K, J K) of the module's formula."""
    n_nodes, n_functions, _ = moments.shape
    rank = n_terms * n_functions
    flat_moments = moments.reshape(n_nodes, -1)
    terms = _level_terms(e_step, n_terms)
    weighted_terms = terms * e_step.item_counts[:, None]

    option_weights = e_step.probabilities[:, None] * weighted_terms[e_step.layout.item_of]
    cross = option_weights.reshape(-1, n_nodes) @ flat_moments
    cross = np.ascontiguousarray(cross.reshape(-1, rank, n_functions).mT)

    item_weights = weighted_terms[:, :, None] * terms[:, None]
    levels = item_weights.reshape(-1, n_nodes) @ flat_moments
    levels = levels.reshape(-1, n_terms, n_terms, n_functions, n_functions).swapaxes(2, 3)
    return cross, levels.reshape(-1, rank, rank) + RIDGE * np.eye(rank)


def _level_terms(e_step: Expectation, n_terms: int) -> Floats:
    """Return the f (items, J, nodes): the constant, the most popular options' probabilities, then zeros."""
    layout = e_step.layout
    terms = np.zeros((len(layout.items), n_terms, e_step.probabilities.shape[1]))
    terms[:, 0] = 1
    rows_by_popularity = np.lexsort((-e_step.counts.sum(axis=1), layout.item_of))
    for term in range(1, n_terms):
        # An item's last option would add nothing, since the probabilities add up to the constant.
        has_more = layout.n_options > term
        rows = rows_by_popularity[layout.starts[has_more] + term - 1]
        terms[has_more, term] = e_step.probabilities[rows]
    return terms


def known_moments(design: Floats) -> Floats:
    """Return the moments B (nodes, K, K) if everyone's theta were known, from the `design` (K, nodes)."""
    return design.T[:, :, None] * design.T[:, None, :]


def observed_moments(function_means: Floats, nodes: Floats) -> Floats:
    """Return the moments B (nodes, K, K) when theta is known only as well as the answers tell it.

    The functions then enter through people's posterior means. Their products are averaged around each node,
    by a normal kernel whose variance is the scores' error variance.

    function_means  (persons, K) the posterior means. The first function is 1, and the second is theta.
    nodes           (nodes,) the grid
    """
    function_means = function_means.astype(float)
    scores = function_means[:, 1]
    cells = np.rint(scores / CELL_WIDTH).astype(np.int16)
    order = np.argsort(cells, kind="stable")
    cell_starts = np.flatnonzero(np.diff(cells[order])) + 1
    by_cell = np.split(function_means[order], cell_starts)
    products = np.stack([means.T @ means for means in by_cell], axis=-1)
    cell_sizes = products[0, 0]
    cell_centres = products[0, 1] / cell_sizes

    error_variance = max(1 - (scores**2).mean(), LEAST_KERNEL_VARIANCE)
    log_kernel = -((nodes[:, None] - cell_centres) ** 2) / (2 * error_variance)
    kernel = np.exp(log_kernel - log_kernel.max(axis=1, keepdims=True))
    return (products @ kernel.T / (kernel @ cell_sizes)).T
