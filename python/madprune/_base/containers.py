"""Rows and columns of whatever container the caller uses."""

import math
import sys
from contextlib import suppress
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.utils import _safe_indexing, check_array

from madcore._members.prints import hash_rows, to_words

from .blocks import row_blocks
from .checks import Array, contiguous
from .threads import thread_count

BLOCK_CELLS = 2**20


def as_rows(X: Any) -> Any:
    """Something whose rows can be indexed. Checking its contents is left to the members."""
    if hasattr(X, "columns") or hasattr(X, "iloc"):
        if not X.shape[0]:
            raise ValueError("X has no rows")
        # scikit-learn's estimators read Arrow's tables, but not its batches.
        return sys.modules["pyarrow"].table(X) if type(X).__name__ == "RecordBatch" else X
    if isinstance(X, list | tuple):
        X = _array_of(X)
    return check_array(
        X, dtype=None, accept_sparse="csr", ensure_all_finite=False, ensure_2d=False, allow_nd=True
    )


def _array_of(rows: list[Any] | tuple[Any, ...]) -> Array:
    """NumPy alone would turn numbers beside text into text, and refuse rows of unequal length."""
    with suppress(ValueError):
        numbers = np.asarray(rows[:1] if rows and isinstance(rows[0], str) else rows)
        if numbers.dtype.kind in "biufc":
            return numbers
    return np.array(rows, dtype=object)


def take_rows(X: Any, rows: Any) -> Any:
    return X[rows] if isinstance(X, np.ndarray) or sparse.issparse(X) else _safe_indexing(X, rows)


def take_columns(X: Any, columns: Any) -> Any:
    return X if columns is None else _safe_indexing(X, columns, axis=1)


def as_numbers(X: Any) -> Any:
    """A float32 array or CSR matrix, in which equal cells are equal. Text becomes its hash."""
    if sparse.issparse(X):
        return sparse.csr_matrix(X, dtype=np.float32)
    if isinstance(X, np.ndarray) and X.dtype.kind in "biuf":
        with np.errstate(over="ignore"):
            return X.reshape(len(X), -1).astype(np.float32, copy=False)
    import pandas as pd

    frame = X if isinstance(X, pd.DataFrame) else pd.DataFrame(np.asarray(X).reshape(len(X), -1))
    numbers = np.empty(frame.shape, dtype=np.float32)
    for place, (_, column) in enumerate(frame.infer_objects().items()):
        if column.dtype.kind in "biuf":
            numbers[:, place] = as_numbers(column.to_numpy(float, na_value=np.nan))[:, 0]
        else:  # As many bits as a float32 holds exactly.
            numbers[:, place] = pd.util.hash_array(column.to_numpy(str).astype(object)) >> 40
    return numbers


def fingerprints(X: Any) -> Array:
    """A number for each row, the same for rows that are equal as trees see them, in float32."""
    n_rows, width = X.shape[0], math.prod(X.shape[1:])
    keys = np.random.default_rng(0).integers(2**64, size=width, dtype=np.uint64)
    prints = np.empty(n_rows, dtype=np.uint64)
    for rows in row_blocks(n_rows, 1 if sparse.issparse(X) else width, BLOCK_CELLS):
        numbers = as_numbers(take_rows(X, rows))
        if sparse.issparse(numbers):
            words = np.empty(len(numbers.data), np.uint64)
            to_words(contiguous(numbers.data), words)
            parts = words, numbers.indices, numbers.indptr
            prints[rows] = sparse.csr_matrix(parts, numbers.shape) @ keys
        else:
            hash_rows(contiguous(numbers), keys, prints[rows], thread_count(numbers.size))
    return prints
