"""The flags that say how to read the input, and the messages that suggest them."""

import gzip
import json
import re

import numpy as np
import pytest
from support.writer import encode

import t7fast

VALUE = {"a": {"b": {"c": np.arange(6, dtype=np.int32).reshape(2, 3)}}}


@pytest.fixture(params=["ls", "check", ".json", ".t7"])
def command(request, cli, tmp_path):
    def run(data, *flags):
        path = tmp_path / "in.t7"
        path.write_bytes(data)
        words = ["convert", path, tmp_path / f"out{request.param}"] if "." in request.param else [request.param, path]
        code, out, err = cli(*words, *flags)
        return code, out + err

    return run


@pytest.mark.parametrize(
    ("dialect", "wrong", "suggested"),
    [
        ({"long_size": 4}, ["--read-long-size", 8], "--read-long-size 4"),
        ({"order": ">"}, ["--read-byteorder", "little"], "--read-byteorder big"),
        ({"int_size": 8}, [], "--read-int-size 8"),
    ],
)
def test_the_suggested_flag_works(command, dialect, wrong, suggested):
    data = encode(VALUE, **dialect)
    code, said = command(data, *wrong)
    assert code == 1
    assert f"It reads in full with {suggested}." in said
    assert command(data, *suggested.split())[0] == 0


@pytest.mark.parametrize(("flag", "low", "enough"), [("--max-depth", 2, 9), ("--max-decompressed-size", 99, "1kB")])
def test_limits(command, flag, low, enough):
    data = gzip.compress(encode(VALUE))
    code, said = command(data, flag, low)
    assert (code, f"Raise {flag}" in said) == (1, True)
    assert command(data, flag, enough)[0] == 0


@pytest.mark.parametrize("length", [10, -5])
def test_a_cut_file_gets_no_python_keyword(command, length):
    said = command(encode(VALUE)[:length])[1]
    assert "convert --partial" in said
    assert "partial=" not in said


def test_only_the_advice_is_reworded_and_only_in_the_command(cli, t7_file):
    path = t7_file({"max_depth": {"long_size=4": {"x": {}}}})
    assert re.search("max_depth/long_size=4.* Raise --max-depth", cli("ls", path, "--max-depth", 2)[2])
    with pytest.raises(t7fast.T7Error, match="Raise max_depth"):
        t7fast.load(path, max_depth=2)


def test_encoding(cli, t7_file, tmp_path):
    path = t7_file({"猫".encode("gbk"): "狗".encode("gbk")})
    assert "猫" in cli("ls", path, "--encoding", "gbk")[1]
    assert cli("convert", path, tmp_path / "out.json", "--encoding", "gbk")[0] == 0
    assert json.loads((tmp_path / "out.json").read_text()) == {"猫": "狗"}
    assert "Use another --encoding." in cli("ls", t7_file(["odd"]), "--encoding", "utf-16")[2]
    assert cli("convert", path, tmp_path / "out.t7", "--encoding", "gbk")[0] == 2


@pytest.mark.parametrize(
    "flags", ["--encoding hex", "--encoding nothing", "--max-depth 0", "--max-decompressed-size 0", "--read-int-size 2"]
)
def test_bad_values_are_usage_errors(command, flags):
    assert command(encode(VALUE), *flags.split())[0] == 2
