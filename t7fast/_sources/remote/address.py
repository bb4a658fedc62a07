"""Recognises a URL. Every `import t7fast` pays for this module, so it compiles and imports little."""

import os
import re
from typing import TypeGuard

_SCHEME = r"(\w+::)*[A-Za-z][\w+.-]+://"


def is_url(path: object) -> TypeGuard[str]:
    return isinstance(path, str) and "://" in path and bool(re.match(_SCHEME, path)) and not os.path.lexists(path)
