"""How files, lazy values and datasets look at a prompt and in a notebook."""

import pickle
import tracemalloc
from collections.abc import Sized
from html.parser import HTMLParser

import numpy as np
import pytest
from support.listing import FIXTURES, SINGLE_CASES, case

import t7fast

TRAIN = FIXTURES / "train.t7"


class Page(HTMLParser):
    """The tags that a value's HTML uses, and each piece of its text with how many `details` it lies in."""

    def __init__(self, value):
        super().__init__()
        self.tags, self.open, self.texts = set(), [], {}
        self.feed(value._repr_html_())
        assert not self.open

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        self.open.append(tag)

    def handle_endtag(self, tag):
        assert self.open.pop() == tag

    def handle_data(self, data):
        self.texts[data] = self.open.count("details")


def test_a_file_prints_as_ls_does(cli):
    file = t7fast.open(TRAIN)
    assert repr(file).splitlines() == [f"<t7fast.File {TRAIN}> table of 3", *cli("ls", TRAIN)[1].splitlines()[2:]]
    assert (
        repr(file["val"]) == "<LazyTable> table of 2\n├─ data: uint8[64, 1, 8, 8], 4.1 kB\n└─ labels: int64[64], 512 B"
    )
    assert [Page(file).texts[text] for text in ("train:", "labels:", '"diagonal"')] == [2, 2, 2]


@pytest.mark.parametrize("path", [path for path in SINGLE_CASES if ".b64" in path.name], ids=lambda path: path.name)
def test_every_kind_of_file_prints_briefly_and_offers_paths_that_exist(path):
    file = t7fast.open(path)
    assert 1 <= len(repr(file).splitlines()) <= 40
    assert Page(file).tags <= {"div", "details", "summary", "b", "span"}
    assert all(key in file for key in file._ipython_key_completions_())


def test_a_cycle_is_named(opened):
    loop = {}
    loop["self"] = loop
    assert repr(opened(loop).root) == "<LazyTable> table of 1\n└─ self: table of 1 (cycle to the root)"


def test_a_wide_and_deep_value_shows_the_levels_that_fit(opened):
    file = opened({f"part{n}": [[n, row] for row in range(10)] for n in range(20)})
    assert repr(file).splitlines()[-1] == "└─ part19: list of 10 ..."
    assert max(Page(file).texts.values()) == 3


def test_printing_a_large_table_makes_no_object_for_each_key(opened):
    file = opened({"words": {f"word{n}": n for n in range(100_000)}})
    tracemalloc.start()
    text, _, paths = repr(file), file._repr_html_(), file._ipython_key_completions_()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert text.endswith("word4: 4\n   └─ ... 99,995 more")
    assert "words/word7" in paths
    assert peak < 1_000_000
    assert repr(file["words"].keys()).endswith("'word99', ... 99,900 more]>")


def test_a_files_text_stays_text(opened):
    markup = "</b><img src=x>&lt;"
    file = opened({markup: markup, "\x1b[2J": "\n\u202e", "layer": t7fast.torch_class(markup)(a=1)})
    page = Page(file)
    assert {"<%2Fb><img src=x>&lt;:", f'"{markup}"', markup, "%1B[2J:"} <= page.texts.keys()
    assert "img" not in page.tags
    assert all(line.isprintable() for line in [*repr(file).split("\n"), repr(file.keys())])


def test_a_closed_file_still_prints(opened):
    with opened({"rows": [{"a": 1}], "layer": t7fast.torch_class("nn.Linear")(), "x": np.zeros(2)}) as file:
        containers = [file, file.root, file["rows"], file["layer"]]
        others = [file["rows/*/a"], file["rows/0"].keys()]
        tensor = file["x"]
    assert all("closed" in repr(each) for each in containers + others)
    assert [each._repr_html_() for each in containers] == [None] * 4
    assert repr(tensor) == "<LazyTensor float64[2]>"


def test_a_value_whose_file_has_changed_prints_why(opened):
    with opened({"a": 1}) as file:
        stored = pickle.dumps(file.root)
    opened({"a": 1, "b": 2})
    assert repr(pickle.loads(stored)).startswith("<LazyTable that cannot be read: ")
    assert pickle.loads(stored)._repr_html_() is None


def test_keys(opened):
    file = t7fast.open(TRAIN)
    assert repr(file.keys()) == repr(file.root.keys()) == "<Keys ['train', 'val', 'classes']>"
    assert file["val"].keys() == {"data", "labels"}
    assert "modules" in list(t7fast.open(case("nn_flattened.b64")).keys())
    assert list(opened(["a", "b"]).keys()) == [0, 1]
    with pytest.raises(TypeError, match="root"):
        t7fast.open(case("root_floattensor.b64")).keys()


def test_a_dataset_says_what_it_holds():
    assert repr(t7fast.Dataset(TRAIN, "val/data", "val/labels")).splitlines() == [
        f"<Dataset of 64 samples in {TRAIN}>",
        "  val/data: a uint8 tensor with samples of shape (1, 8, 8)",
        "  val/labels: an int64 tensor with samples of shape ()",
    ]
    shards = t7fast.Dataset([TRAIN, TRAIN], "val/data", transform=tuple)
    assert repr(shards).startswith("<Dataset of 128 samples in 2 shards, with a transform>")
    assert (
        repr(t7fast.Dataset.from_files(["missing.t7"], "x"))
        == "<Dataset of 1 sample in 1 file>\n  x: a value in each file"
    )
    assert "Dataset object" in repr(t7fast.Dataset.__new__(t7fast.Dataset))


def test_a_lazy_module_is_an_instance_of_its_torch_classes_and_is_still_lazy():
    file = t7fast.open(case("nn_flattened.b64"))
    names = ["nn.Sequential", "nn.Container", "nn.Module", "nn.Linear"]
    assert [isinstance(file.root, t7fast.torch_class(name)) for name in names] == [True, True, True, False]
    assert not isinstance(file["modules"], t7fast.torch_class("nn.Module"))
    assert not isinstance(file.root, t7fast.TorchObject)
    assert t7fast.dumps(file.root) == t7fast.dumps(file.root.load())


class OwnLinear(t7fast.torch_class("nn.Linear"), Sized):
    def __len__(self):
        return 0


@pytest.mark.parametrize("kind", [*map(t7fast.torch_class, ["nn.Linear", "a\nb"]), OwnLinear, t7fast.TorchObject])
def test_classes_pickle(kind):
    assert pickle.loads(pickle.dumps(kind)) is kind
