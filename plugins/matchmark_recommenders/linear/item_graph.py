"""The item graph P = A'A: polynomials of it, and its leading eigenvectors."""

import numpy as np
from numpy.polynomial import chebyshev

import matchmark as mm
from matchmark_recommenders import linalg
from matchmark_recommenders.linear._kernels import blocks
from matchmark_recommenders.linear._kernels.blocks import WIDTH
from matchmark_recommenders.matrices import concatenate_rows, take_rows
from matchmark_recommenders.simd import alloc_padded

Factors = list[mm.Rows]  # P, as sparse matrices that are applied to a column in sequence
_ROUNDS = 3
_MAX_GAIN = 3000  # the ratio between two eigenvectors' gains that float32 can represent


def raise_counts(counts: mm.Array, exponent: float) -> mm.Array:
    """Return counts^exponent in float32, or 0 for a count of 0."""
    return np.where(counts > 0, np.maximum(counts, 1.0) ** exponent, 0).astype(np.float32)


def normalise_graph(train: mm.Ratings, user_power: float) -> Factors:
    """Return A = U^-user_power X D^(user_power - 1), and A'."""
    users = raise_counts(train.user_counts, -user_power)
    items = raise_counts(train.item_counts, user_power - 1)
    a = linalg.with_values(train.by_user, users[train.users] * items[train.items])
    return [a, mm.transpose(a, train.n_items)]


def raise_entries(factors: Factors, power: float) -> Factors:
    """Return P with each entry raised to `power`, which requires materialising it."""
    a, a_t = factors
    n_users, n_items = len(a.starts) - 1, len(a_t.starts) - 1
    right, left = a.to_scipy(n_items), a_t.to_scipy(n_users)
    sizes: list[int] = []

    def raise_chunk(chunk: slice) -> tuple[mm.Array, mm.Array, mm.Array]:
        p = left[chunk] @ right
        sizes.append(p.nnz)
        if 20 * sum(sizes) > mm.memory_limit():  # 8 bytes per entry, doubled during concatenation
            raise mm.ModelError(
                f"power={power:g} stores every pair of items with a common user, "
                "which exceeds the memory limit: use power=1"
            )
        return np.diff(p.indptr), p.indices, p.data ** np.float32(power)

    return [concatenate_rows(mm.parallel(raise_chunk, linalg.chunk_rows(a_t, 1 << 14)))]


def fit_plateau(order: int, flatness: float) -> mm.Floats:
    """Return the coefficients c_k of ChebyCF's plateau filter f(P) = sum of c_k T_k(I - 2P)."""
    j = np.arange(order + 1)
    z = np.cos(j * np.pi / order).round(3)
    heights = (0.5 + 0.5 * np.sign(z) * np.abs(z) ** flatness).round(3)
    nodes = -np.cos((j + 0.5) * np.pi / (order + 1))
    return np.asarray(chebyshev.chebtrim(chebyshev.chebfit(nodes, heights, order), 1e-9))


def propagate_rows(p: Factors, h: mm.Rows, prefer_sparse: bool = False) -> mm.Array:
    """Return P h', for at most `WIDTH` rows `h`.

    With `prefer_sparse`, only the users that `h` reaches are read, if they are a minority.
    """
    if prefer_sparse and len(p) > 1:
        lengths = p[1].starts[1:][h.columns] - p[1].starts[h.columns]
        if 2 * lengths.sum() < len(p[0].starts):
            starts, users, values = take_rows(p[1], h.columns)
            starts, weights = mm.read_only(starts[h.starts], np.int64), h.values.repeat(lengths)
            h = mm.Rows(starts, users, mm.read_only(values * weights, np.float32))  # h A', unsummed
            out = alloc_padded(len(p[1].starts) - 1, WIDTH)
            blocks.scatter_product(h, p[0], out)
            return out
    n_items = len(p[-1].starts) - 1
    if len(p) == 1:
        out = np.zeros((WIDTH, n_items), np.float32).T
        blocks.scatter_product(h, p[0], out)
    else:
        by_user, out = alloc_padded(len(p[0].starts) - 1, WIDTH), alloc_padded(n_items, WIDTH)
        blocks.scatter_product(h, p[1], by_user)
        blocks.multiply_block(p[1], by_user, out)
    return out


def filter_rows(p: Factors, c: mm.Floats, h: mm.Rows) -> mm.Array:
    """Return (sum of c_k T_k(I - 2P)) h', for at most `WIDTH` rows, by Clenshaw's algorithm."""
    cells = h.columns, np.repeat(np.arange(len(h.starts) - 1), np.diff(h.starts))
    y, z, scratch = _alloc_blocks(p)
    y[cells] = c[-1] * h.values
    for k in reversed(range(len(c) - 1)):
        _apply_step(p, 2.0 if k else 1.0, 1.0, y, z, scratch)
        z[cells] += c[k] * h.values
        y, z = z, y
    return y


def compute_eigenvectors(a: Factors, rank: int) -> mm.Array:
    """Return at most `rank` leading eigenvectors of A'A, by subspace iteration.

    Orthonormalisation costs far more than a sparse product, so each iteration applies a Chebyshev
    polynomial that is small on the discarded eigenvalues and grows quickly above them.
    """
    n_users, n_items = (len(rows.starts) - 1 for rows in a)
    noise = np.empty((n_users, min(rank + rank // 4, n_users, n_items) + WIDTH), np.float32)
    v = linalg.sparse_matmul(a[1], linalg.fill_uniform(noise, 1.0, np.random.default_rng(0)))
    v, eigenvalues = _compute_ritz_pairs(a[0], v)
    for _ in range(_ROUNDS):
        top, cutoff = max(eigenvalues[0], 1.0), eigenvalues[-1]
        step_gain = np.arccosh(max(2 * top / cutoff - 1, 2))
        degree = max(int(np.arccosh(_MAX_GAIN) / step_gain), 1)
        v, eigenvalues = _compute_ritz_pairs(a[0], _amplify_basis(a, v, cutoff, degree))
    return np.ascontiguousarray(v[:, :rank])


def _compute_ritz_pairs(a: mm.Rows, basis: mm.Array) -> tuple[mm.Array, mm.Floats]:
    """Return the Rayleigh-Ritz eigenvectors and eigenvalues of A'A in the span of `basis`."""
    gram, images = linalg.matmul_tn(basis, basis), linalg.sparse_matmul(a, basis)
    norms = np.sqrt(gram.diagonal())
    lengths, axes = linalg.decompose_gram(gram / np.outer(norms, norms))
    whiten = axes / lengths / norms[:, None]
    s, axes = linalg.decompose_gram(whiten.T @ linalg.matmul_tn(images, images) @ whiten)
    return linalg.matmul(basis, whiten @ axes), s**2


def _amplify_basis(p: Factors, v: mm.Array, cutoff: float, degree: int) -> mm.Array:
    """Compute T_degree(I - 2P / cutoff) v in place."""

    def amplify_chunk(chunk: slice) -> None:
        (y, z, scratch), width = _alloc_blocks(p), chunk.stop - chunk.start
        y[:, :width] = v[:, chunk]
        for k in range(degree):
            _apply_step(p, 2.0 if k else 1.0, cutoff, y, z, scratch)
            y, z = z, y
        v[:, chunk] = y[:, :width]

    mm.parallel(amplify_chunk, mm.spans(v.shape[1], WIDTH))
    return v


def _alloc_blocks(p: Factors) -> list[mm.Array]:
    """Return two zero blocks with a row for each item, and the scratch block of `_apply_step`."""
    return [alloc_padded(len(rows.starts) - 1, WIDTH) for rows in (p[-1], p[-1], p[0])]


def _apply_step(p: Factors, c: float, top: float, y: mm.Array, z: mm.Array, tmp: mm.Array) -> None:
    """z = c (I - 2P / top) y - z."""
    if len(p) > 1:
        blocks.multiply_block(p[0], y, tmp)
    blocks.run_chebyshev(p[-1], tmp if len(p) > 1 else y, c, -2 * c / float(top), y, z)
