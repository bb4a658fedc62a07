from .directory import Directory
from .open_objects import OpenContainer, OpenStorage
from .position import Position

__all__ = ["hide_the_rest", "open_objects"]

def hide_the_rest(directory: Directory) -> None: ...
def open_objects(scan: Position) -> list[OpenContainer | OpenStorage]: ...
