from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray
from typing_extensions import disjoint_base

from .._scan.object_index import ObjectIndex

__all__ = ["Arrays"]

@disjoint_base
class Arrays:
    def __init__(
        self,
        object_index: ObjectIndex,
        zero_copy: bool,
        long_width: int,
        parsed: dict[int, Any] | None = None,
        parse: Callable[[Arrays, int, int], Any] | None = None,
    ) -> None: ...
    def storage_dtype(self, number: int) -> np.dtype[Any]: ...
    def text_parts(self, number: int, most: int) -> Iterator[tuple[int, int]]: ...
    def parsed_part(self, number: int, count: int, distance: int) -> NDArray[Any]: ...
    @property
    def object_index(self) -> ObjectIndex: ...
