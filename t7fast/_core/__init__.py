"""The compiled reader and writer. docs/architecture.md describes the layers."""

from importlib import import_module

try:
    import_module(f"{__name__}.numerals")
except ModuleNotFoundError:
    raise ImportError(
        f"t7fast is not compiled for this Python in {__path__[0]}. Inside a clone, Python finds the source folder "
        "before an installed copy: run `pip install -e .` there, or start Python in another folder."
    ) from None
