from typing_extensions import disjoint_base

__all__ = ["Position"]

@disjoint_base
class Position: ...
