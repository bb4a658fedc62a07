"""`t7fast show`."""

import io

import numpy as np
import pytest
from PIL import Image
from support.writer import Instance, Store, Tensor

RGB = np.random.default_rng(0).integers(0, 256, (4, 3, 32, 32), np.uint8)
GREY = RGB[:, :1]


@pytest.fixture
def cells(cli, t7_file, tmp_path):
    """The cells of a grid of 2 x 2, as [4, 3, side, side]. For a failure, the message."""

    def run(value, *flags, key="x", side=32):
        code, _, run.notes = cli("show", t7_file({"x": value}), key, tmp_path / "out.png", "--force", *flags)
        if code:
            return run.notes
        with Image.open(tmp_path / "out.png") as picture:
            grid = np.asarray(picture)[2:, 2:]
        zoom = 64 // side
        boxes = grid.reshape(2, side * zoom + 2, 2, side * zoom + 2, 3)[:, :-2:zoom, :, :-2:zoom]
        return boxes.transpose(0, 2, 4, 1, 3).reshape(4, 3, side, side)

    return run


@pytest.mark.parametrize(
    ("value", "flags", "wanted"),
    [
        (RGB, "", RGB),
        (RGB.transpose(0, 2, 3, 1), "", RGB),
        (RGB / 255, "", RGB),
        (RGB.astype("f2"), "", RGB),
        (RGB.reshape(2, 2, 3, 32, 32), "", RGB),
        (np.concatenate([RGB, RGB[::-1]]), "--count 4", RGB),
        (RGB.reshape(4, -1), "", RGB),
        (RGB.reshape(4, -1).T, "", RGB),
        (RGB.transpose(0, 2, 3, 1).reshape(4, -1), "--image-shape 32,32,3", RGB),
        (list(RGB), "", RGB),
        (GREY, "", GREY),
        (GREY[:, 0], "", GREY),
        (list(GREY[:, 0]), "", GREY),
        (GREY.reshape(4, -1), "", GREY),
        (GREY.reshape(2, 2, 32, 32), "", GREY),
        (GREY.reshape(2, 2, 32, 32).transpose(0, 2, 3, 1), "--channels last", GREY),
        (
            Instance("nn.SpatialConvolutionMM", {"weight": RGB.reshape(4, -1), "nInputPlane": 3, "kH": 32, "kW": 32}),
            "",
            RGB,
        ),
    ],
)
def test_layouts(cells, value, flags, wanted):
    assert (cells(value, *flags.split()) == wanted).all()


def test_a_column(cells):
    assert (cells([{"image": image, "label": 1} for image in RGB], key="x/*/image") == RGB).all()


def test_filters_are_stretched_and_nan_stands_out(cells):
    filters = np.full((2, 64, 3, 3), -1e308)
    filters[0, 1], filters[0, 2], filters[0, 3] = 1e308, np.nan, np.inf
    assert cells(filters, "--count", 4, side=3)[:, :, 0, 0].tolist() == [[0] * 3, [255] * 3, [255, 0, 255], [255] * 3]
    assert "4 channels of 3 x 3" in cells.notes


def test_only_the_drawn_rows_are_read(cells):
    endless = Tensor(Store(RGB[0].reshape(-1)), (10**12, 3, 32, 32), (0, 1024, 32, 1))
    assert (cells(endless, "--count", 4) == RGB[0]).all()


@pytest.mark.parametrize(
    ("value", "message"),
    [
        (np.zeros((5, 77)), "--image-shape"),
        (np.zeros((0, 3, 8, 8)), "no images"),
        ("text", "no images"),
        ([{"image": RGB[0]}], "or a column"),
        (np.zeros((2, 8, 8), "c8"), "complex"),
        (Tensor(Store(np.zeros(1)), (1, 10**6, 10**6), (0, 0, 0)), "over the limit"),
    ],
)
def test_refusals(cells, tmp_path, value, message):
    assert message in cells(value)
    assert not (tmp_path / "out.png").exists()


def test_nothing_is_replaced_unasked(cli, t7_file, tmp_path):
    (tmp_path / "out.png").write_text("mine")
    assert cli("show", t7_file(RGB), "/", tmp_path / "out.png")[0] == 1
    assert (tmp_path / "out.png").read_text() == "mine"


def encoded(picture, kind="PNG"):
    picture.save(buffer := io.BytesIO(), kind)
    return buffer.getvalue()


def as_tensor(data):
    return np.frombuffer(data, "u1")


def as_string(data):
    return data.decode("utf-8", "surrogateescape")


PNGS = [encoded(Image.fromarray(image.transpose(1, 2, 0))) for image in RGB]


@pytest.mark.parametrize("stored", [as_tensor, as_string])
def test_encoded_pictures(cells, stored):
    assert (cells(list(map(stored, PNGS))) == RGB).all()
    assert (cells([{"png": stored(data)} for data in PNGS], key="x/*/png") == RGB).all()
    assert (cells(list(map(stored, PNGS)), "--encoding", "latin-1") == RGB).all()
    dark = stored(encoded(Image.new("L", (32, 32), 20), "JPEG"))
    assert (cells([dark] * 4) == 20).all()
    deep = stored(encoded(Image.fromarray(np.full((32, 32), 0x8000, "u2"))))
    assert (cells([deep] * 4) == 128).all()


@pytest.mark.parametrize("stored", [as_tensor, as_string])
def test_one_encoded_picture(cli, t7_file, tmp_path, stored):
    assert "1 image of 32 x 32" in cli("show", t7_file(stored(PNGS[0])), "/", tmp_path / "out.png")[2]


def test_pictures_that_cannot_be_drawn(cells):
    jpeg = encoded(Image.fromarray(RGB[0].transpose(1, 2, 0)), "JPEG")
    assert "the PNG in entry 1 is damaged" in cells([as_tensor(PNGS[0]), as_tensor(PNGS[1][:200])])
    assert "the JPEG there is damaged" in cells(as_tensor(jpeg[:-300]))
    assert "its header cannot be read" in cells(as_string(jpeg[:3] + bytes(50)))
    size = jpeg.index(b"\xff\xc0") + 5
    for side in (10_000, 60_000):
        assert "over the limit" in cells(as_tensor(jpeg[:size] + side.to_bytes(2) * 2 + jpeg[size + 4 :]))
