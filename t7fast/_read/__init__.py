"""How a file is loaded: `load`, `read_document` and `detect`."""
