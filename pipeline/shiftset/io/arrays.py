"""Small operations on rows of vectors."""

import numpy as np


def unit(rows: np.ndarray) -> np.ndarray:
    """Scale each row to length 1. A row of zeros stays."""
    return rows / np.maximum(np.linalg.norm(rows, axis=-1, keepdims=True), 1e-12)


def centred_unit(rows: np.ndarray) -> np.ndarray:
    """Subtract the mean row, then scale each row to length 1, in a new float32 array."""
    result = np.subtract(rows, rows.mean(axis=0, dtype=np.float64), dtype=np.float32)
    result /= np.maximum(np.sqrt(np.einsum("ij,ij->i", result, result)), 1e-12)[:, None]
    return result


def group_means(rows: np.ndarray, groups: np.ndarray, count: int) -> np.ndarray:
    """The mean row of each group 0 … count − 1; zeros for an empty group."""
    member = (np.arange(count)[:, None] == groups).astype(rows.dtype)
    return member @ rows / np.maximum(member.sum(axis=1, keepdims=True), 1)


def principal_axes(rows: np.ndarray, count: int) -> np.ndarray:
    """The (width, count) directions of most variance."""
    centred = rows - rows.mean(axis=0)
    return np.ascontiguousarray(np.linalg.eigh(centred.T @ centred)[1][:, : -count - 1 : -1])
