from .directory import Directory

__all__ = ["hide_the_rest"]

def hide_the_rest(directory: Directory) -> None: ...
