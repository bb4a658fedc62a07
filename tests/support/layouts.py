"""A class with a payload of its own that uses every kind of layout item."""

import numpy as np

from .writer import Instance


def matrix(name):
    def payload(writer):
        writer.int(2)
        writer.long(3)
        writer.run(np.arange(6.0))
        writer.raw(b"\n ")
        writer.double(0.25)
        writer.value("a").value(instance).value("secret").value({"extra": 1})

    instance = Instance(name, payload)
    return instance


MATRIX_LAYOUT = ["int rows", "long columns", "double[rows * columns] cells", "bytes[2] mark", "double scale",
                 "object[rows] labels", "object _private", "fields"]  # fmt: skip
