import numpy as np
from numpy.typing import NDArray

from .._format.dialects import Dialect
from .._scan.object_index import ObjectIndex

__all__ = ["find_splices", "list_header", "spliced"]

def find_splices(parts: list[ObjectIndex]) -> NDArray[np.int64]: ...
def list_header(count: int, dialect: Dialect) -> bytes: ...
def spliced(data: bytes, offset: int, splices: NDArray[np.int64], dialect: Dialect) -> bytes: ...
