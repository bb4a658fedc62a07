"""Keeps a fork from copying work that another thread is in the middle of."""

import os
from threading import RLock

# Held while a class is made, and while a load imports what only some files need. The child of a fork would wait for
# ever on either, since it lacks the thread that had begun it. A module imported under it must not take it on import.
no_fork = RLock()

if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=no_fork.acquire, after_in_parent=no_fork.release, after_in_child=no_fork.release)
