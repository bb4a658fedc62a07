"""The door to work that is done once for a machine: a scan, a survey, unpacking, parsing or a download.

Its result is an *entry* in the cache's folder, under a *key* that says from which state of which bytes it was derived.
The cache is never needed: whatever goes wrong with it, the work is done as if there were none.
"""

from .entries import Entry, describe
from .folder import cache_folder, clear, stored_entries
from .work import Work, cached, cached_bytes, only_array

__all__ = [
    "Entry",
    "Work",
    "cache_folder",
    "cached",
    "cached_bytes",
    "clear",
    "describe",
    "only_array",
    "stored_entries",
]
