"""`ls`, `check`, and how every command ends."""

import gzip
import json
import os
import subprocess
import sys

import numpy as np
import pytest
from support.listing import FIXTURES, SINGLE_CASES, case
from support.system import posix_only, run_python
from support.writer import Instance, encode

COMMAND = [sys.executable, "-P", "-m", "t7fast"]


def test_ls(cli, t7_file):
    shared, loop = np.zeros((2, 500), np.float32), {}
    loop["again"] = loop
    path = t7_file(
        {"a": shared, "b": shared, "m": Instance("nn.Tanh", {"train": False}), "loop": loop, "n": list(range(500))},
        "b32",
    )
    code, out, _ = cli("ls", path)
    assert code == 0
    assert out.splitlines()[:10] == [
        f"{path}: binary, little-endian, 4-byte longs, 16.3 kB",
        "table of 5",
        "├─ a: float32[2, 500], 4 kB",
        "├─ b: float32[2, 500], 4 kB (same as a)",
        "├─ m: nn.Tanh",
        "│  └─ train: false",
        "├─ loop: table of 1",
        "│  └─ again: table of 1 (cycle to loop)",
        "└─ n: list of 500",
        "   ├─ 0: 0",
    ]
    assert out.splitlines()[-1] == "   └─ ... 490 more"


@pytest.mark.parametrize("path", SINGLE_CASES)
def test_ls_takes_every_fixture(cli, path):
    assert cli("ls", path, "--depth", 2000)[::2] == (0, "")
    assert json.loads(cli("ls", path, "--json")[1])["entries"][0]["path"] == ""


def test_ls_key_depth_and_json(cli):
    path = FIXTURES / "train.t7"
    assert cli("ls", path, "--depth", 0)[1].splitlines()[1:] == ["table of 3 ..."]
    assert json.loads(cli("ls", path, "val/labels", "--json")[1]) == {
        "format": {"ascii": False, "int_size": 4, "long_size": 8, "byteorder": "little"},
        "entries": [{"path": "val/labels", "type": "tensor", "dtype": "int64", "shape": [64], "bytes": 512}],
    }
    assert cli("ls", path, "test") == (
        1,
        "",
        "t7fast: error: the top level has no key 'test'; its keys are train, val, classes\n",
    )


def test_control_characters_never_reach_the_terminal(cli, t7_file, tmp_path):
    evil = "\x1b]0;x\x07\x9b\u202e\udcff\r"
    path = t7_file({evil: Instance(evil, {"s": evil})})
    cut = t7_file(path.read_bytes()[:-2])
    for arguments in (
        ["ls", path],
        ["ls", path, "--json"],
        ["ls", path, "x"],
        ["check", cut],
        ["convert", path, tmp_path / "x.npz"],
    ):
        _, out, err = cli(*arguments)
        assert "]0;x" in out + err
        assert (out + err).replace("\n", "").isprintable()


def test_check(cli, t7_file, tmp_path):
    good = [case("dataset.be"), case("several.ascii"), t7_file(gzip.compress(encode(1)))]
    code, out, _ = cli("check", *good)
    assert (code, [line.split(": ok: ")[1] for line in out.splitlines()]) == (
        0,
        [
            "binary, big-endian, 8-byte longs",
            "ascii, 4 top-level objects",
            "binary, little-endian, 8-byte longs, compressed with gzip",
        ],
    )
    bad_number = t7_file(encode({"x": np.array([0.5, 1.5])}, "ascii").replace(b"1.5", b"1.x"))
    code, out, _ = cli(
        "check", t7_file(b"<html>"), bad_number, tmp_path / "missing", t7_file(encode([1]) + b"junk"), good[0]
    )
    lines = out.splitlines()
    assert (code, ["FAILED" in line for line in lines]) == (1, [True, True, True, True, False])
    assert ("HTML" in lines[0], "x should have a number" in lines[1]) == (True, True)
    assert "after the first object" in lines[3]


@pytest.mark.parametrize(
    "arguments",
    [[], ["ls"], ["ls", "x", "--depth", "-1"], ["convert", "a", "b.pt"], ["convert", "a", "b.npz", "--ascii"],
     ["convert", "a", "b.t7", "--key", "x"], ["convert", "a", "b.t7", "--long-size", "2"]],
)  # fmt: skip
def test_usage_errors(cli, arguments):
    code, _, err = cli(*arguments)
    assert (code, err.startswith("usage:")) == (2, True)


def test_as_a_process_with_a_narrow_encoding_and_standard_input():
    environment = {**os.environ, "PYTHONIOENCODING": "ascii"}
    result = subprocess.run(
        [*COMMAND, "ls", "-"], input=encode(["日"]), capture_output=True, env=environment, check=True
    )
    assert result.stdout.splitlines()[-1] == rb'`- 0: "\u65e5"'


@posix_only
def test_a_closed_pipe_is_not_an_error():
    with subprocess.Popen(
        [*COMMAND, "ls", case("nngraph.b64")], stdout=subprocess.PIPE, stderr=subprocess.PIPE
    ) as process:
        process.stdout.close()
        assert process.stderr.read() == b""


@posix_only
def test_a_bar_appears_only_on_a_terminal(tmp_path):
    pytest.importorskip("tqdm")
    script = """
        import fcntl, os, pty, struct, sys, termios
        from t7fast._base import progress
        from t7fast._cli import main
        progress.PROGRESS_DELAY = 0
        screen, terminal = pty.openpty()
        fcntl.ioctl(terminal, termios.TIOCSWINSZ, struct.pack("4H", 24, 80, 0, 0))
        reader, writer = os.pipe()
        for source, sink in ((screen, terminal), (reader, writer)):
            os.dup2(sink, 2)
            main(["convert", sys.argv[1], sys.argv[2], "--force"])
            os.write(2, b".")
            print(b"%|" in os.read(source, 10_000))
    """
    assert run_python(script, FIXTURES / "train.t7", tmp_path / "x.t7").split() == ["True", "False"]


@pytest.mark.parametrize("command", [[], ["ls", "a.t7", "key"]])
def test_a_usage_error_quotes_no_secret(cli, command):
    code, _, err = cli(*command, "https://me:made-up@127.0.0.1/a.t7?signature=made-up")
    assert (code, "https://127.0.0.1/a.t7" in err, "made-up" in err) == (2, True, False)
