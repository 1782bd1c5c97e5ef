"""Slow, plain statements of what the library must compute. They share no code with it."""

import itertools
import math

import numpy as np
from scipy import linalg, sparse

LOW = 2**32 - 1

# Known answers of Philox4x32-10, from the Random123 distribution: counter, key, words.
KNOWN_ANSWERS = [
    ((0, 0, 0, 0), (0, 0), (0x6627E8D5, 0xE169C58D, 0xBC57AC4C, 0x9B00DBD8)),
    ((0xFFFFFFFF,) * 4, (0xFFFFFFFF,) * 2, (0x408F276D, 0x41C83B0E, 0xA20BC7C6, 0x6D5451FD)),
    (
        (0x243F6A88, 0x85A308D3, 0x13198A2E, 0x03707344),
        (0xA4093822, 0x299F31D0),
        (0xD16CFE09, 0x94FDCCEB, 0x5001E420, 0x24126EA1),
    ),
]


def philox(counter, key):
    (c0, c1, c2, c3), (k0, k1) = counter, key
    for _ in range(10):
        high0, low0 = divmod(0xD2511F53 * c0, 2**32)
        high1, low1 = divmod(0xCD9E8D57 * c2, 2**32)
        c0, c1, c2, c3 = high1 ^ c1 ^ k0, low1, high0 ^ c3 ^ k1, low0
        k0, k1 = (k0 + 0x9E3779B9) & LOW, (k1 + 0xBB67AE85) & LOW
    return c0, c1, c2, c3


def words(seed, stream, column):
    """A column's endless sequence of words, as docs/maps.md defines it."""
    for block in itertools.count():
        yield from philox((column & LOW, column >> 32, block, stream), (seed & LOW, seed >> 32))


def signs(seed, column, stream=0):
    for word in words(seed, stream, column):
        yield from (1 if word >> bit & 1 else -1 for bit in range(32))


def normals(seed, column, stream=1):
    uniforms = ((word + 0.5) / 2**32 for word in words(seed, stream, column))
    for u in uniforms:
        radius, angle = math.sqrt(-2 * math.log(u)), 2 * math.pi * next(uniforms)
        yield from (radius * math.cos(angle), radius * math.sin(angle))


def ternary(seed, column):
    for word in words(seed, 3, column):
        for _ in range(4):
            die, word = divmod(6 * word, 2**32)
            yield {0: -math.sqrt(3), 5: math.sqrt(3)}.get(die, 0)


def block_signs(seed, column, height, sparsity):
    for block, word in zip(range(sparsity), words(seed, 4, column), strict=False):
        rows = (block + 1) * height // sparsity - block * height // sparsity
        entries = [0] * rows
        entries[(word >> 1) * rows >> 31] = (1 if word & 1 else -1) * math.sqrt(height / sparsity)
        yield from entries


def hadamard_matrix(d, k, seed):
    sizes = [(m << j, m) for m in (1, 3, 5) for j in range(6, 32) if m << j >= max(d, k)]
    size, segments = min(sizes)
    key = seed & LOW, seed >> 32
    mix = np.eye(segments) - 2 / segments if segments > 1 else np.eye(1)
    transform = np.kron(mix, linalg.hadamard(size // segments) / math.sqrt(size // segments))
    rotation = np.eye(size, d)
    for turn in range(3):
        bits = [philox((i // 128, 0, turn, 5), key)[i // 32 % 4] >> i % 32 & 1 for i in range(size)]
        rotation = transform @ ((2 * np.array(bits) - 1)[:, None] * rotation)
    kept = {}
    for column in itertools.count():
        w0, w1, w2, w3 = philox((column, 0, 0, 6), key)
        kept |= dict.fromkeys([(w0 | w1 << 32) % size, (w2 | w3 << 32) % size])
        if len(kept) >= k:
            return rotation[list(kept)[:k]] * math.sqrt(size)


def independent_entries(draw, seed, k, columns, **options):
    return np.array([list(itertools.islice(draw(seed, c, **options), k)) for c in columns]).T


def unscaled_matrix(p):
    if p.family == "orthogonal":
        q, r = np.linalg.qr(independent_entries(normals, p.seed, p.k, range(p.d), stream=2).T)
        return (q * np.sign(r.diagonal())).T * math.sqrt(p.d)
    if p.family == "hadamard":
        return hadamard_matrix(p.d, p.k, p.seed)
    if p.family == "sparse":
        options = {"height": p.k, "sparsity": p.sparsity}
        return independent_entries(block_signs, p.seed, p.k, range(p.d), **options)
    draw = {"rademacher": signs, "gaussian": normals, "achlioptas": ternary}[p.family]
    return independent_entries(draw, p.seed, p.k, range(p.d))


def dense(points):
    return np.asarray(points.toarray() if sparse.issparse(points) else points, np.float64)


def pair_ratios(X, Y):
    """Return the pairs of distinct rows with their ratios, and the number of equal pairs."""
    from scipy.spatial.distance import pdist

    before, after = pdist(dense(X), "sqeuclidean"), pdist(dense(Y), "sqeuclidean")
    pairs, distinct = np.column_stack(np.triu_indices(X.shape[0], 1)), before > 0
    return pairs[distinct], after[distinct] / before[distinct], int((~distinct).sum())


def worst_distortion(X, Y):
    return np.abs(pair_ratios(X, Y)[1] - 1).max()


def assert_product(actual, X, matrix):
    """`actual` is X @ matrix.T, to within a few roundings of a typical output or of its own."""
    X = dense(X)
    typical = np.linalg.norm(X, axis=-1, keepdims=True) * np.abs(matrix).max()
    tolerance = 16 * np.finfo(actual.dtype).eps * (np.abs(X) @ np.abs(matrix).T + typical)
    assert actual.shape == tolerance.shape
    assert np.all(np.abs(actual - X @ matrix.T) <= tolerance)
