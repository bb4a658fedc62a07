"""Imports the optional dependencies on demand."""

from importlib import import_module
from typing import Any


class MissingExtraError(ImportError):
    pass


def import_extra(module: str, extra: str, purpose: str) -> Any:
    package = module.partition(".")[0]
    try:
        return import_module(module)
    except ImportError as error:
        if (error.name or package).partition(".")[0] != package:
            raise
        message = f"{purpose} needs {package}, which is not installed. Install the extra: pip install 't7fast[{extra}]'"
        raise MissingExtraError(message, name=package) from None
