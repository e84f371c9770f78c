"""One unit vector per position, in a byte per dimension."""

import numpy as np

from ace_agent.models.embeddings import Vector

_BLOCK = 1024  # rows: growth copies nothing, and a product needs little scratch memory


class Matrix:
    def __init__(self) -> None:
        self._blocks: dict[int, tuple[np.ndarray, np.ndarray]] = {}

    def put(self, position: int, vector: Vector) -> None:
        number, row = divmod(position, _BLOCK)
        if number not in self._blocks:
            values = np.zeros((_BLOCK, len(vector)), np.int8)
            self._blocks[number] = values, np.full(_BLOCK, np.nan, np.float32)
        values, scales = self._blocks[number]
        values[row] = np.round(vector * (127 / (np.abs(vector).max() or 1)))
        scales[row] = 1 / (np.linalg.norm(values[row].astype(np.float32)) or 1)

    def drop(self, position: int) -> None:
        number, row = divmod(position, _BLOCK)
        if number in self._blocks:
            self._blocks[number][1][row] = np.nan

    def cosines(self, query: Vector) -> Vector:
        """Indexed by position, with NaN where there is no vector."""
        blocks = list(self._blocks.items())
        result = np.full((max((n for n, _ in blocks), default=-1) + 1, _BLOCK), np.nan, np.float32)
        for number, (values, scales) in blocks:
            # Not `@`: BLAS starts threads that keep spinning after so small a job.
            result[number] = np.einsum("ij,j->i", values.astype(np.float32), query) * scales
        return result.ravel()
