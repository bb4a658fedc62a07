"""Numbers in ascii files parse bit for bit as strtod and strtof parse them."""

import locale
import math
from decimal import Decimal, localcontext
from fractions import Fraction

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import t7fast


def parse(stem, words):
    name = f"torch.{stem}Storage"
    return t7fast.loads(f"4\n1\n3\nV 1\n{len(name)}\n{name}\n{len(words)}\n{' '.join(words)}\n".encode())


def nearest_float32(word):
    """Rounded once, in exact arithmetic. Going through a double would round twice."""
    exact = abs(Fraction(word))
    exponent = max(math.floor(math.log2(exact.numerator) - math.log2(exact.denominator)) - 25, -149) if exact else 0
    while exact / Fraction(2) ** exponent >= 2**24:
        exponent += 1
    rounded = round(exact / Fraction(2) ** exponent) * Fraction(2) ** exponent
    return math.copysign(math.inf if rounded >= 2**128 else float(rounded), -1 if word.startswith("-") else 1)


def assert_exact(words):
    assert parse("Double", words).tobytes() == np.array([float(word) for word in words]).tobytes()
    assert parse("Float", words).tobytes() == np.array([nearest_float32(word) for word in words], np.float32).tobytes()


SPELLING = r"[-+]?([0-9]{1,22}(\.[0-9]{0,30})?|\.[0-9]{1,30})([eE][-+]?[0-3]?[0-9]{1,2})?"


@given(st.lists(st.from_regex(SPELLING, fullmatch=True), min_size=1, max_size=3))
def test_any_spelling(words):
    assert_exact(words)


@pytest.mark.parametrize(("stem", "dtype", "text"), [("Float", "f4", "%.9g"), ("Double", "f8", "%.17g")])
def test_random_bit_patterns_survive_printing(stem, dtype, text):
    values = np.frombuffer(np.random.default_rng(0).bytes(800_000), dtype)
    values = values[np.isfinite(values)]
    assert parse(stem, [text % value for value in values.tolist()]).tobytes() == values.tobytes()


@pytest.mark.parametrize("dtype", ["f4", "f8"])
def test_ties_and_their_neighbours(dtype):
    random = np.random.default_rng(1)
    values = np.abs(np.frombuffer(random.bytes(400), dtype))
    words = []
    with localcontext(prec=2000):
        for value in [
            *values[np.isfinite(values)],
            *random.integers(0, 2**60, 50).astype(dtype),
            np.zeros(1, dtype)[0],
        ]:
            tie = (Decimal(float(value)) + Decimal(float(np.nextafter(value, value.dtype.type(np.inf))))) / 2
            nudge = tie.scaleb(-900)
            words += [f"{tie:e}", f"{tie + nudge:e}", f"{tie - nudge:e}", f"{tie:.18e}", f"{tie:.16e}"]
    assert_exact(words)


def test_extremes():
    assert_exact(
        [
            "1e309",
            "1e-400",
            "-0",
            "0e999",
            "1.7976931348623158e308",
            "1.7976931348623159e308",
            "3.4028235677973366e38",
            "2.2250738585072011e-308",
            "0." + "0" * 400 + "1e401",
            "1" + "0" * 1000 + "e-1000",
            "000001.5",
        ]
    )
    assert parse("Double", ["1e99999999999999999999", "1e-99999999999999999999"]).tolist() == [math.inf, 0]


@pytest.mark.parametrize("stem", ["Half", "Float", "Double"])
def test_infinities_and_nans_of_every_c_runtime(stem):
    assert parse(stem, ["inf", "-inf", "Infinity", "1.#INF", "-1.#INF00", "1,#INF"]).tolist() == [
        sign * math.inf for sign in (1, -1, 1, 1, -1, 1)
    ]
    nans = parse(stem, ["nan", "-nan", "-nan(ind)", "nan(snan)", "1.#QNAN", "-1.#IND", "1.#SNAN", "1.#QNAN0"])
    assert np.isnan(nans).all()
    assert np.signbit(nans).tolist() == [False, True, True, False, False, True, False, False]


def test_decimal_commas_and_long_exponents():
    assert parse("Double", ["0,5", "-1,25e+003"]).tolist() == [0.5, -1250]


def test_the_locale_changes_nothing():
    previous = locale.setlocale(locale.LC_NUMERIC)
    for name in ("de_DE.UTF-8", "de_DE", "German"):
        try:
            locale.setlocale(locale.LC_NUMERIC, name)
        except locale.Error:
            continue
        try:
            return assert_exact(["0.5", "1.5e-320", "0.1234567890123456789012345"])
        finally:
            locale.setlocale(locale.LC_NUMERIC, previous)
    return pytest.skip("no locale with a decimal comma is installed")


@pytest.mark.parametrize(
    ("stem", "word"),
    [
        ("Float", word)
        for word in ("abc", ".", "-", "1e", "1e+", "e5", "1.2.3", "1x", "--1", "infx", "1.#", "0x10", "1\x7f2")
    ]
    + [("Int", "1.5"), ("Int", "2147483648"), ("Short", "-32769"), ("Long", "9223372036854775808"), ("Long", "1" * 30)],
)
def test_bad_numbers_are_refused(stem, word):
    with pytest.raises(t7fast.T7Error):
        parse(stem, ["1", word, "2"])


def test_the_earliest_bad_number_of_a_large_storage_is_reported():
    words = ["1.5"] * 600_000
    words[200_000], words[500_000] = "oops", "later"
    with pytest.raises(t7fast.T7Error, match="oops"):
        parse("Float", words)


@pytest.mark.parametrize("decimals", range(17))
def test_plain_spellings_near_ties(decimals):
    random = np.random.default_rng(decimals)
    floats = (random.standard_normal(300) * 10.0 ** random.integers(-3, 10, 300)).astype(np.float32)
    ties = (floats.astype(np.float64) + np.nextafter(floats, np.float32(np.inf))) / 2
    assert_exact([f"{value:.{decimals}f}" for value in [*ties, *floats, -0.0, 16777217]])
