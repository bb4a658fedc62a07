"""Makes archives of every kind from a dict of names and bytes."""

import io
import tarfile
import zipfile
from functools import partial


def tarred(files, mode="w", **settings):
    """A value may also be a (type, target) pair, for a link. `files` may be a list of pairs, for repeated names."""
    buffer = io.BytesIO()
    with tarfile.open(fileobj=buffer, mode=mode, **settings) as archive:
        for name, data in files.items() if isinstance(files, dict) else files:
            member = tarfile.TarInfo(name)
            member.mtime = 1.5  # Forces a PAX header, as PyTorch's archives had.
            if isinstance(data, tuple):
                member.type, member.linkname = data
                archive.addfile(member)
            else:
                member.size = len(data)
                archive.addfile(member, io.BytesIO(data))
    return buffer.getvalue()


class _Pipe(io.BytesIO):
    def seek(self, *_):
        raise OSError


def zipped(files, method=zipfile.ZIP_DEFLATED, zip64=False, streamed=False):
    """A streamed zip has each member's sizes after its data."""
    buffer = _Pipe() if streamed else io.BytesIO()
    with zipfile.ZipFile(buffer, "w", method) as archive:
        for name, data in files.items() if isinstance(files, dict) else files:
            with archive.open(name, "w", force_zip64=zip64) as member:
                member.write(data.encode() if isinstance(data, str) else data)
    return buffer.getvalue()


IN_PLACE = {
    "pax.tar": tarred,
    "gnu.tar": partial(tarred, format=tarfile.GNU_FORMAT),
    "stored.zip": partial(zipped, method=zipfile.ZIP_STORED),
    "zip64.zip": partial(zipped, method=zipfile.ZIP_STORED, zip64=True),
    "streamed.zip": partial(zipped, method=zipfile.ZIP_STORED, streamed=True),
}
COMPRESSED = {
    "x.tgz": partial(tarred, mode="w:gz", compresslevel=1),
    "x.tar.bz2": partial(tarred, mode="w:bz2", compresslevel=1),
    "x.tar.xz": partial(tarred, mode="w:xz", preset=0),
    "deflate.zip": zipped,
    "streamed64.zip": partial(zipped, zip64=True, streamed=True),
    "bzip2.zip": partial(zipped, method=zipfile.ZIP_BZIP2),
    "lzma.zip": partial(zipped, method=zipfile.ZIP_LZMA),
}
KINDS = IN_PLACE | COMPRESSED


def write_archive(folder, kind, files):
    path = folder / kind
    path.write_bytes(KINDS[kind](files))
    return path
