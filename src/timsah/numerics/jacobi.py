"""Eigenvalues of a symmetric matrix whose rows differ greatly in size."""

import numpy as np

from timsah.base.arrays import Floats

_ALIKE = 1e6  # times, between diagonal entries, up to which LAPACK keeps 10 digits of the least
_SWEEPS = 40


def graded_eigh(matrix: Floats) -> tuple[Floats, Floats]:
    """Eigenvalues and vectors of a symmetric matrix whose diagonal spans many sizes.

    LAPACK's errors are a share of the largest eigenvalue. Those of Jacobi's rotations are not.
    """
    size, sizes = len(matrix), np.abs(matrix.diagonal())
    if sizes.max() < _ALIKE * sizes[sizes > 0].min(initial=np.inf):
        values, vectors = np.linalg.eigh(matrix)
        return values, vectors
    matrix, rows, each = matrix.copy(), np.eye(size), np.arange(size)
    for _ in range(_SWEEPS):
        roots = np.sqrt(np.abs(matrix.diagonal()))
        if (np.abs(np.triu(matrix, 1)) <= 1e-16 * np.outer(roots, roots)).all():
            break
        for turn in range(size):  # the pairs that sum to it, which share no row
            p = each[each < (turn - each) % size]
            q = (turn - p) % size
            gap, between = matrix[q, q] - matrix[p, p], matrix[p, q]
            angle = np.arctan2(2 * between * np.copysign(1, gap), np.abs(gap))[:, None] / 2
            cos, sin = np.cos(angle), np.sin(angle)
            for table in (matrix, matrix.T, rows):
                table[p], table[q] = (
                    cos * table[p] - sin * table[q],
                    sin * table[p] + cos * table[q],
                )
            matrix[p, q] = matrix[q, p] = 0.0
    return matrix.diagonal().copy(), rows.T
