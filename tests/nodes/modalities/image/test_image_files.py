"""Images and label files as users save them."""

import hashlib
import io
import struct
import tarfile
import zlib

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from deepssc.nodes.modalities.image.data import cifar10
from deepssc.nodes.modalities.image.data.dataset import ImageDataset
from deepssc.nodes.modalities.image.data.files import read_image
from deepssc.nodes.modalities.image.data.photos import load_photos
from deepssc.nodes.modalities.image.data.preparation import prepare_images
from deepssc.nodes.modalities.image.data.sources import read_source
from deepssc.nodes.modalities.image.data.tiles import (
    count_tile_pixels,
    join_tiles,
    split_into_tiles,
)
from deepssc.nodes.modalities.text.data.corpus import read_summary
from deepssc.shared.errors import InputError
from deepssc.shared.scenario.config import ImagesConfig

PIXELS = np.random.default_rng(0).integers(256, size=(5, 7, 3), dtype=np.uint8)
GREY = np.repeat(PIXELS[..., :1], 3, 2)


def encode_png(width, height, depth, colour_type, rows, *chunks):
    header = struct.pack(">IIBBBBB", width, height, depth, colour_type, 0, 0, 0)
    data = zlib.compress(b"".join(b"\0" + row for row in rows))
    parts = [b"IHDR" + header, *chunks, b"IDAT" + data, b"IEND"]
    framed = (struct.pack(">I", len(p) - 4) + p + struct.pack(">I", zlib.crc32(p)) for p in parts)
    return b"\x89PNG\r\n\x1a\n" + b"".join(framed)


def test_each_mode_gives_the_pixels_that_a_viewer_shows(tmp_path):
    exif = Image.Exif()
    exif[0x0112] = 6  # To be turned clockwise.
    alpha = np.where(PIXELS[..., :1] > 127, 255, 0).astype(np.uint8)
    cases = {
        "grey.png": (Image.fromarray(PIXELS[..., 0]), {}, GREY),
        "deep.png": (Image.fromarray(PIXELS[..., 0].astype(np.uint16) * 257), {}, GREY),
        "palette.png": (Image.fromarray(PIXELS).quantize(), {}, PIXELS),
        "alpha.png": (
            Image.fromarray(np.dstack([PIXELS, alpha])),
            {},
            np.where(alpha, PIXELS, 255),
        ),
        "turned.png": (Image.fromarray(PIXELS), {"exif": exif}, np.rot90(PIXELS, -1)),
        "lossless.WEBP": (Image.fromarray(PIXELS), {"lossless": True}, PIXELS),
        "ink.jpg": (
            Image.new("CMYK", (8, 8), (255, 0, 255, 0)),
            {},
            np.tile([0, 255, 0], (8, 8, 1)),
        ),
    }
    for name, (image, options, expected) in cases.items():
        image.save(tmp_path / name, **options)
        np.testing.assert_allclose(read_image(tmp_path / name), expected, atol=1, err_msg=name)


@pytest.mark.parametrize(
    ("depth", "colour_type", "row", "transparent", "expected"),
    [
        (4, 0, b"\x35", b"\0\x03", [255, 85]),
        (16, 0, b"\x10\x10\x20\x20", b"\x10\x10", [255, 32]),
        (16, 2, b"\x10\x20" * 3 + b"\x20\x10" * 3, b"\x10\x20" * 3, [255, 32]),
    ],
)
def test_a_transparent_colour_applies_at_any_depth(
    tmp_path, depth, colour_type, row, transparent, expected
):
    (tmp_path / "a.png").write_bytes(
        encode_png(2, 1, depth, colour_type, [row], b"tRNS" + transparent)
    )
    assert read_image(tmp_path / "a.png")[0, :, 0].tolist() == expected


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (encode_png(5000, 5000, 8, 0, []), "over 16,777,216 pixels"),
        (encode_png(60_000, 60_000, 8, 0, []), "over 16,777,216 pixels"),
        (encode_png(64, 64, 8, 0, [bytes(range(64))] * 64)[:60], "cannot read"),
        (b"<html>", "not a valid PNG"),
    ],
)
def test_a_bad_file_is_named(tmp_path, data, message):
    (tmp_path / "bad.png").write_bytes(data)
    with pytest.raises(InputError, match=message) as error:
        read_image(tmp_path / "bad.png")
    assert "bad.png" in str(error.value)


@given(st.integers(1, 40), st.integers(1, 40), st.sampled_from([8, 16]))
def test_tiles_join_to_the_image_and_count_its_pixels(height, width, size):
    pixels = np.random.default_rng(0).integers(256, size=(height, width, 3), dtype=np.uint8)
    tiles = split_into_tiles(pixels, size)
    np.testing.assert_array_equal(join_tiles(tiles, height, width), pixels)
    counts = count_tile_pixels(height, width, size)
    assert (len(counts), counts.sum()) == (len(tiles), height * width)


@pytest.mark.parametrize(
    "table",
    [
        "file,eye colour\n001.png,blue\n002.png,1\n003.png,\n",
        "\ufeffFile Name;Eye Colour;x\r\n\r\nCat\\001.PNG; Blue "
        ";\r\n002.png;1,0;\r\n;;\r\n003.png;#N/A;\r\n",
        'sep=,\nEye_colour,Image\n"BLUE",1\n1.0,2\n,3\nblue,404\n',
        "id\teye-colour\rcat/001\tblue\rdog/002\t1\r",
    ],
)
def test_a_label_table_reads_alike_however_it_was_saved(tmp_path, table):
    for name in ("Cat/001.png", "dog/002.png", "dog/003.png"):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        Image.fromarray(PIXELS).save(tmp_path / name)
    (tmp_path / "Thumbs.db").touch()
    (tmp_path / "dog/._002.png").touch()
    (tmp_path / "labels.csv").write_text(table, newline="")
    source = read_source(tmp_path, ImagesConfig(attributes=["Eye colour"]))
    assert [image.labels for image in source.images] == [
        {"class": "cat", "eye_colour": "blue"},
        {"class": "dog", "eye_colour": "1"},
        {"class": "dog"},
    ]
    assert source.notes == ["Skipped Thumbs.db: not PNG, JPEG or WebP"]


@pytest.mark.parametrize(
    ("table", "message"),
    [
        ("file,age\n1.png,3\n", "could be a/1.png or b/1.png"),
        ("file,age\na/1.png,3\na/1.png,4\n", "two values of age"),
        ("file,size\na/1.png,3\n", "no column for the attribute 'age'"),
        ("file,age\n9.png,3\n", "names none of the images"),
        ("picture,age\na/1.png,3\n", "needs a column headed"),
    ],
)
def test_an_ambiguous_label_table_is_refused(tmp_path, table, message):
    for name in "ab":
        (tmp_path / name).mkdir()
        Image.fromarray(PIXELS).save(tmp_path / name / "1.png")
    (tmp_path / "labels.csv").write_text(table)
    with pytest.raises(InputError, match=message):
        read_source(tmp_path, ImagesConfig(attributes=["age"]))


def test_arrays_may_have_channels_first_and_floats_but_no_other_range(tmp_path):
    np.savez(tmp_path / "a.npz", x_train=PIXELS.transpose(2, 0, 1)[None] / 255, y_train=[[0, 1]])
    (image,) = read_source(tmp_path / "a.npz", ImagesConfig()).images
    np.testing.assert_array_equal(image.read_pixels(), PIXELS)
    assert image.labels == {"class": "1"}
    np.savez(tmp_path / "b.npz", images=PIXELS[None] / 127.5 - 1)
    with pytest.raises(InputError, match=r"must lie in \[0, 1\]"):
        read_source(tmp_path / "b.npz", ImagesConfig())


def test_duplicates_stay_out_of_the_test_set(tmp_path):
    images = (
        np.random.default_rng(0)
        .integers(256, size=(14, 2, 2, 3), dtype=np.uint8)
        .repeat(8, 1)
        .repeat(8, 2)
    )
    test = images[[0, 1, 10, 11, 11]]
    test[1, 0, 0] ^= 1
    np.savez(tmp_path / "a.npz", x_train=images[:10], x_test=test)
    directory = prepare_images(ImagesConfig(source=str(tmp_path / "a.npz"), tile_size=8))
    held_out = {image.pixels.tobytes() for image in ImageDataset(directory).held_out["test"]}
    assert held_out == {images[10].tobytes(), images[11].tobytes()}
    assert read_summary(directory)["skipped"] == ["Left 3 duplicates out of the test set"]


def test_no_test_crop_comes_from_a_training_photograph():
    source = load_photos(ImagesConfig())
    training, test = (
        {image.name.split()[0] for image in part} for part in (source.images, source.test_images)
    )
    assert len(training) == 8
    assert test == {"chelsea.png", "coffee.png"}
    assert not training & test


def test_cifar10_is_read_from_an_archive_with_the_right_checksum(tmp_path, monkeypatch):
    planes = np.random.default_rng(0).integers(256, size=(3, 32, 32), dtype=np.uint8)
    with tarfile.open(tmp_path / cifar10.ARCHIVE, "w:gz") as archive:
        for name, label in (("data_batch_1", 3), ("test_batch", 9)):
            member = tarfile.TarInfo(f"cifar-10-batches-bin/{name}.bin")
            member.size = 3073
            archive.addfile(member, io.BytesIO(bytes([label]) + planes.tobytes()))
    monkeypatch.setenv("DEEPSSC_CACHE", str(tmp_path))
    monkeypatch.setattr(cifar10, "URL", "http://127.0.0.1:1/")
    with pytest.raises(InputError, match="cannot download CIFAR-10"):
        cifar10.fetch_cifar10()
    monkeypatch.setattr(
        cifar10, "SHA256", hashlib.sha256((tmp_path / cifar10.ARCHIVE).read_bytes()).hexdigest()
    )
    source = cifar10.fetch_cifar10()
    assert [image.labels["class"] for image in (*source.images, *source.test_images)] == [
        "cat",
        "truck",
    ]
    np.testing.assert_array_equal(source.images[0].read_pixels(), planes.transpose(1, 2, 0))


@pytest.mark.parametrize("shape", [(16, 16), (32, 16), (16, 32), (32, 32)])
def test_every_training_tile_is_a_part_of_a_source_image(tmp_path, shape):
    images = np.random.default_rng(0).integers(256, size=(30, *shape, 3), dtype=np.uint8)
    np.savez(tmp_path / "images.npz", images=images)
    config = ImagesConfig(source=str(tmp_path / "images.npz"), tile_size=16)
    (tiles,) = ImageDataset(prepare_images(config)).get_known_frames(0)
    expected = {
        image[top : top + 16, left : left + 16].tobytes()
        for image in images
        for top in range(0, shape[0], 16)
        for left in range(0, shape[1], 16)
    }
    assert len(tiles) >= 20
    assert {tile.transpose(1, 2, 0).tobytes() for tile in tiles} <= expected
