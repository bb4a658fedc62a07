"""Converters by exact class name. A subclass may compute something else, so none is inherited."""

from collections.abc import Callable
from typing import Any, TypeVar

Converter = Callable[[Any], Any]
AnyConverter = TypeVar("AnyConverter", bound=Converter)

BUILT_IN_CONVERTERS: dict[str, Converter] = {}
USER_CONVERTERS: dict[str, Converter] = {}


class Unsupported(Exception):
    """Why one layer cannot be converted."""


def converts(*names: str) -> Callable[[AnyConverter], AnyConverter]:
    """Register a built-in converter. It makes its weights on the meta device, and the real ones are bound later."""

    def add(converter: AnyConverter) -> AnyConverter:
        BUILT_IN_CONVERTERS.update(dict.fromkeys(names, converter))
        return converter

    return add


def converts_to(kind: Callable[[], Any], *names: str) -> None:
    """For layers that have no settings."""
    converts(*names)(lambda _: kind())
