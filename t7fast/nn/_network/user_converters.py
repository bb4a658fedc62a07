"""The converters given to `t7fast.nn.register`, by class name."""

from collections.abc import Callable
from typing import Any

USER_CONVERTERS: dict[str, Callable[[Any], Any]] = {}
