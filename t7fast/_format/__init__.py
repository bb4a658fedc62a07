"""What the bytes of a Torch7 file mean."""

from importlib import import_module
from os.path import dirname

try:
    import_module(f"{__name__}.numerals")
except ModuleNotFoundError:
    raise ImportError(
        f"t7fast is not compiled for this Python in {dirname(__path__[0])}. Inside a clone, Python finds the source "
        "folder before an installed copy: run `pip install -e .` there, or start Python in another folder."
    ) from None
