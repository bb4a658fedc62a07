"""Text from torch-rnn's and char-rnn's checkpoints."""

import copy
import struct

import numpy as np
import pytest
from support.listing import FIXTURES

import t7fast
from t7fast import T7Error
from t7fast.nn import sample

PATH = FIXTURES / "models/torch_rnn.t7"
CHECKPOINTS = t7fast.load(FIXTURES / "models/char_rnn.t7.xz") | {"torch_rnn": t7fast.load(PATH)}


def with_odds(tokens, odds, **options):
    """A char-rnn checkpoint that draws each of its seven tokens at fixed odds."""
    checkpoint = copy.deepcopy(CHECKPOINTS["in_parts"])
    decoder = checkpoint["protos"]["softmax"].modules[0]
    decoder.weight[:], decoder.bias[:] = 0, np.log(np.maximum(odds, 1e-300))
    checkpoint["vocab"] = {token: at + 1 for at, token in enumerate(tokens)}
    checkpoint["opt"] |= options
    return checkpoint


def always(token, *others, **options):
    return with_odds([token, *others, *"123456"[len(others) :]], [1, 0, 0, 0, 0, 0, 0], **options)


@pytest.mark.parametrize("name", CHECKPOINTS)
@pytest.mark.parametrize("temperature", [0, 1e-320])
def test_the_likeliest_text_is_torch7s(name, temperature):
    assert sample(CHECKPOINTS[name], "ab", length=30, temperature=temperature) == CHECKPOINTS[name]["greedy"]


def spelled(name):
    return struct.pack("<i", len(name)) + name.encode()


@pytest.mark.parametrize("device", ["Cuda", "Cl"])
def test_a_checkpoint_from_a_gpu_runs_on_the_cpu(device, tmp_path):
    """cutorch and cltorch write a float tensor's bytes under class names of their own."""
    path, data = tmp_path / "checkpoint.t7", PATH.read_bytes()
    for kind in ("Tensor", "Storage"):
        assert spelled(f"torch.Float{kind}") in data
        data = data.replace(spelled(f"torch.Float{kind}"), spelled(f"torch.{device}{kind}"))
    path.write_bytes(data)
    assert sample(path, "ab", length=30, temperature=0) == CHECKPOINTS["torch_rnn"]["greedy"]


def test_a_seed_repeats_the_text_from_any_kind_of_source():
    texts = {sample(source, length=40, seed=1) for source in (PATH, t7fast.open(PATH), t7fast.open(PATH)["model"])}
    assert [len(text) for text in texts] == [40]
    assert sample(PATH, length=40, seed=2) not in texts


@pytest.mark.parametrize(("temperature", "share"), [(1, 3 / 4), (0.5, 9 / 10)])
def test_temperature_sharpens_the_odds(temperature, share):
    text = sample(with_odds("abcdefg", [3, 1, 0, 0, 0, 0, 0]), "a", length=600, temperature=temperature, seed=0)
    assert text.count("a") / 600 == pytest.approx(share, abs=0.05)


@pytest.mark.parametrize(
    ("checkpoint", "start", "length", "text"),
    [
        (always("語", "é"), "é", 3, "é語語"),
        (always("a", b"\xc3", b"\xa9"), "é", 3, "éa"),
        (always("a", "\udcc3", "\udca9"), "é", 3, "éa"),
        (always("a", "[195]", "[169]"), "é", 3, "éa"),
        (always(b"\xe9", "a"), "a", 2, "a\\xe9"),
        (always("on", "go", ",", "\n", word_level=1), "go  on,\n", 6, "go on ,\non on"),
        (always("on", "go", "and", "then"), "go", 2, "go on"),
        (always("on", "go", "and", "then", " "), "go ", 3, "go on"),
        (always("a"), "", 0, ""),
    ],
)
def test_tokens_may_be_characters_bytes_or_words(checkpoint, start, length, text):
    assert sample(checkpoint, start, length=length) == text


@pytest.mark.parametrize(
    ("checkpoint", "start", "reason"),
    [
        (always("a", b"\xc3"), "aé", "has 'é', which is not in the model's vocabulary"),
        (always("a"), "\x1b", r"has '\\x1b', which"),
        (always("on", word_level=1), "on off", "has 'off', which"),
        (always("a"), "a" * 201, "201 tokens, more than the length of 200"),
        (always("a", rnn_size=10**12), "", "rnn_size"),
        (always("a", rnn_size=7), "", "does not run"),
        (with_odds("abc", [1] * 7), "a", "7 scores, but its vocabulary has 3"),
        (with_odds("abcdefg", [np.nan] * 7), "a", "diverged"),
        (always("a") | {"vocab": {"a": 2}}, "", "a string for each of the ids"),
        (FIXTURES / "models/vgg.t7", "", "not a checkpoint of torch-rnn"),
    ],
)
def test_what_cannot_be_sampled_is_explained(checkpoint, start, reason):
    with pytest.raises(T7Error, match=reason):
        sample(checkpoint, start)


@pytest.mark.parametrize(("name", "value"), [("length", -1), ("temperature", -1), ("temperature", float("nan"))])
def test_bad_settings_are_refused(cli, name, value):
    with pytest.raises(ValueError, match=name):
        sample(PATH, **{name: value})
    assert cli("sample", PATH, f"--{name}={value}")[0] == 2


def test_the_command_writes_the_same_text(cli):
    text = sample(PATH, "é", length=50, temperature=2, seed=3)
    assert cli("sample", PATH, "--start=é", "--length=50", "--temperature=2", "--seed=3") == (0, text + "\n", "")


def test_the_command_escapes_what_a_terminal_would_obey(cli, tmp_path):
    t7fast.save(tmp_path / "c.t7", always("\x1b", "\r", "\n", "\t", "\u3000", "\x9b"))
    shown = cli("sample", tmp_path / "c.t7", "--start=\r\n\t\u3000\x9b\r", "--length=7")
    assert shown == (0, "\n\t\u3000\\x9b\\r\\x1b\n", "")
