"""Members, padding and junk. The outcomes are those of gzip 1.12, bzip2 1.0.8 and xz 5.4."""

import bz2
import gzip
import io
import lzma
import warnings
import zlib

import numpy as np
import pytest
from support.writer import encode

import t7fast
from t7fast._unpack.compression import OUTPUT_SIZE, CutShort, Damaged, TrailingJunk, decompress

ROWS = np.random.default_rng(0).integers(1, 9, (40, 10), np.uint8)
COMPRESSORS = {"gzip": gzip.compress, "bzip2": bz2.compress, "xz": lambda data: lzma.compress(data, preset=0)}
# What follows the first member, given a second; then the outcomes for gzip, bzip2 and xz.
TAILS = {
    "member": (lambda member: member, "both both both"),
    "junk": (lambda _: b"some junk", "junk junk damaged"),
    "line end": (lambda _: b"\n", "junk junk damaged"),  # gzip itself calls this one cut off.
    "four zeros": (lambda _: bytes(4), "first junk first"),
    "five zeros": (lambda _: bytes(5), "first junk damaged"),
    "zeros, junk": (lambda _: bytes(4) + b"junk", "junk junk damaged"),
    "padded member": (lambda member: bytes(8) + member, "lost lost both"),
    "badly padded member": (lambda member: bytes(3) + member, "lost lost damaged"),
    "bad signature": (lambda member: b"q" + member[1:], "lost lost damaged"),
    "bad header": (lambda member: member[:3] + b"\xff" + member[4:], "damaged lost damaged"),
    "bad member": (lambda member: member[:-7] + bytes([member[-7] ^ 85]) + member[-6:], "damaged damaged damaged"),
    "cut signature": (lambda member: member[:1], "cut cut cut"),
    "cut member": (lambda member: member[:-1], "cut cut cut"),
}


def outcome(data, compression, step):
    output = bytearray()
    try:
        for chunk in decompress((data[at : at + step] for at in range(0, len(data), step)), compression):
            output += chunk
    except TrailingJunk as junk:
        return {b"A" * 50: "lost" if junk.may_be_member else "junk"}[bytes(output)]
    except Damaged:
        return "damaged"
    except CutShort:
        return "cut"
    return {b"A" * 50: "first", b"A" * 50 + b"B" * 50: "both"}[bytes(output)]


@pytest.mark.parametrize("step", [1, 7, 1000])
@pytest.mark.parametrize("tail", TAILS)
def test_what_follows_a_member(tail, step):
    make, expected = TAILS[tail]
    files = {name: compress(b"A" * 50) + make(compress(b"B" * 50)) for name, compress in COMPRESSORS.items()}
    assert [outcome(data, name, step) for name, data in files.items()] == expected.split()


@pytest.mark.parametrize("compression", COMPRESSORS)
def test_chunks_stay_small_and_empty_members_pass(compression):
    compress, size = COMPRESSORS[compression], 3 * OUTPUT_SIZE
    sizes = list(map(len, decompress([compress(b""), b"", compress(bytes(size)) + compress(b"")], compression)))
    assert (sum(sizes), max(sizes)) == (size, OUTPUT_SIZE)


def two_gzip_members(data, level):
    """Level 0 gives stored blocks. At others the short member has fixed codes, and the long one its own."""
    return [gzip.compress(part, level, mtime=0) for part in (data[:40], data[40:])]


@pytest.mark.parametrize("level", [0, 1, 9])
def test_every_cut_of_gzip_gives_all_that_the_standard_library_finds(level):
    data = encode(ROWS)
    first, second = two_gzip_members(data, level)
    for size in range(1, len(second)):
        output = bytearray()
        with pytest.raises(CutShort):  # noqa: PT012
            for chunk in decompress([first + second[:size]], "gzip"):
                output += chunk
        assert output == data[:40] + zlib.decompressobj(31).decompress(second[:size])
        if len(output) > len(data) // 2:
            with warnings.catch_warnings(action="ignore", category=t7fast.T7Warning):
                rows = t7fast.loads(first + second[:size], partial=True)
            assert np.array_equal(rows, ROWS[: len(ROWS) + (len(output) - len(data)) // ROWS[0].nbytes])


@pytest.mark.slow
@pytest.mark.parametrize("level", [0, 1, 9])
def test_no_flipped_bit_of_gzip_gives_other_values(level):
    data = b"".join(two_gzip_members(encode(ROWS), level))
    refused = 0
    for bit in range(8 * len(data)):
        damaged = bytearray(data)
        damaged[bit // 8] ^= 1 << bit % 8
        try:
            with warnings.catch_warnings(action="ignore", category=t7fast.T7Warning):
                assert np.array_equal(t7fast.loads(damaged), ROWS), bit
        except t7fast.T7Error:
            refused += 1
    assert refused > 8 * (len(data) - 20)  # No sum covers a header's time and system, or a block's spare bits.


def test_junk_warns_and_only_a_lost_member_fails_the_check(cli, t7_file):
    member = bz2.compress(encode([1]))
    for tail, code in ((b"\n", 0), (bytes(4) + member, 1)):
        with pytest.warns(t7fast.T7Warning, match=f"{len(tail)} bytes? of junk"):
            assert t7fast.loads(member + tail) == [1]
        status, _, err = cli("check", t7_file(member + tail))
        assert (status, "junk" in err) == (code, True)


@pytest.mark.parametrize("compress", [gzip.compress, bz2.compress])
def test_load_all_does_not_end_quietly_before_a_lost_member(compress):
    data = compress(encode([1])) + b"?" + compress(encode([2]))[1:]
    with pytest.warns(t7fast.T7Warning, match="junk"):
        objects = t7fast.load_all(io.BytesIO(data))
    assert next(objects) == [1]
    with pytest.raises(t7fast.T7Error, match="cannot be reached"):
        next(objects)
    with pytest.warns(t7fast.T7Warning, match="junk"):
        assert list(t7fast.load_all(io.BytesIO(data), partial=True)) == [[1]]
    with warnings.catch_warnings(action="error"):
        assert t7fast.loads(gzip.compress(encode([1])) + bytes(512)) == [1]
