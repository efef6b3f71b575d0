import json
import tempfile
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image

from asd_edge import AsdError
from asd_edge.datasets import SCORING, read_dataset, sample_shots
from asd_edge.datasets.examples import counter_examples_in, examples_of
from tests.support.labelled import WRITERS, squares, write_coco, write_labelme, write_voc, write_yolo

BLANK = np.zeros((50, 100, 3), np.uint8)
CAT = ("cat", [10, 5, 30, 25])
ONE = {"a.png": (BLANK, [CAT])}


def boxes(path, *arguments, **options):
    dataset = read_dataset(path, *arguments, **options)
    return {
        sample.path.name: [
            (dataset.names[label] + "?" * ignored, box)
            for label, ignored, box in zip(
                sample.labels, sample.ignored.tolist(), sample.boxes.round(3).tolist(), strict=True
            )
        ]
        for sample in dataset.samples
    }


def edit(path, *replacements):
    text = path.read_text()
    for old, new in zip(replacements[::2], replacements[1::2], strict=True):
        assert old in text
        text = text.replace(old, new)
    path.write_text(text)


box = st.tuples(st.integers(0, 60), st.integers(0, 20), st.integers(62, 100), st.integers(22, 50)).map(list)


@pytest.mark.parametrize("kind", WRITERS)
@settings(max_examples=15)
@given(
    st.lists(
        st.lists(st.tuples(st.sampled_from(["cat", "no", "猫 7"]), box), min_size=1, max_size=3), min_size=1, max_size=3
    )
)
def test_every_format_reads_back_also_as_windows_saves_it(kind, labels):
    pictures = {f"é {number}.v2.PNG": (BLANK, each) for number, each in enumerate(labels)}
    with tempfile.TemporaryDirectory() as name:
        folder, expected = WRITERS[kind](Path(name), pictures), {file: each for file, (_, each) in pictures.items()}
        assert boxes(folder) == expected and read_dataset(folder).format == kind
        for path in (path for path in folder.rglob("*") if path.suffix in (".json", ".txt", ".xml")):
            path.write_bytes(b"\xef\xbb\xbf" + path.read_bytes().replace(b"\n", b" \r\n\r\n"))
        (folder / "Thumbs.db").write_bytes(b"\xff")
        assert boxes(folder) == expected


@pytest.mark.parametrize("kind", WRITERS)
def test_edges_corners_and_letter_case(tmp_path, kind):
    swapped = [30, 25, 10, 5] if kind != "voc" else [29, 24, 11, 6]  # The writer adds VOC's 1 to the first corner.
    WRITERS[kind](tmp_path, {"a.png": (BLANK, [("cat", [-9, 5, 130, 25]), ("CAT ", swapped)])})
    assert boxes(tmp_path) == {"a.png": [("cat", [0, 5, 100, 25]), CAT]}


@pytest.mark.parametrize("kind", WRITERS)
def test_a_phone_photo_has_its_boxes_upright(tmp_path, kind):
    WRITERS[kind](tmp_path, {"a.jpg": (BLANK, [CAT])})
    exif, path = Image.Exif(), next(tmp_path.rglob("a.jpg"))
    exif[0x0112] = 6
    Image.new("RGB", (50, 100)).save(path, exif=exif)
    assert boxes(tmp_path) == {"a.jpg": [CAT]}
    if kind != "yolo":
        Image.new("RGB", (100, 50)).save(path, exif=exif)
        with pytest.raises(AsdError, match="rotated or resized"):
            boxes(tmp_path)


def test_coco_as_tools_write_it(tmp_path):
    write_coco(tmp_path, ONE)
    annotation = {"image_id": "x", "category_id": 9, "bbox": ["10", 5, 20, 20], "segmentation": {"counts": "abc"}}
    document = {
        "images": [{"id": "x", "file_name": "C:\\data\\images\\A.png"}],
        "categories": [
            {"id": 0, "name": "pets", "supercategory": "none"},
            {"id": "9", "name": "cat", "supercategory": "pets"},
        ],
        "annotations": [annotation, annotation | {"iscrowd": 1}],
    }
    (tmp_path / "instances.json").write_text(json.dumps(document))
    assert boxes(tmp_path / "instances.json") == {"a.png": [CAT, ("cat?", CAT[1])]}
    assert read_dataset(tmp_path).names == ("cat",)


def test_voc_as_tools_write_it(tmp_path):
    part = "<part><name>ear</name><bndbox><xmin>1</xmin><ymin>1</ymin><xmax>2</xmax><ymax>2</ymax></bndbox></part>"
    changes = (
        "<width>100",
        "<width>0",
        ">11<",
        ">11.5<",
        "</name>",
        f"</name><difficult>1</difficult>{part}",
        "a.png",
        "old.png",
    )
    edit(write_voc(tmp_path, ONE) / "Annotations/a.xml", *changes)
    assert boxes(tmp_path) == boxes(tmp_path / "Annotations") == {"a.png": [("cat?", [10.5, 5, 30, 25])]}


@pytest.mark.parametrize(
    "row",
    [
        "5.0 .2 .3 .2 .4",
        "5\t.2 .3 .2 .4 0.93",
        "5 .1 .1 .3 .1 .3 .5 .1 .5",
        "5 .2 .3 .2 .4 .2 .2 2 .9 .9 1",
        "5 .1 .1 .3 .5 .2 .2 .9",
    ],
)
def test_yolo_rows(tmp_path, row):
    write_yolo(tmp_path, ONE | {"empty.png": (BLANK, []), "missing.png": (BLANK, [])})
    (tmp_path / "labels/missing.txt").unlink()
    (tmp_path / "data.yaml").write_text("path: D:\\sets\\pets\ntrain: ..\\images\nnames:\n  5: cat\n  0: no\n")
    (tmp_path / "labels/a.txt").write_text(row)
    assert boxes(tmp_path) == boxes(tmp_path / "data.yaml") == {"a.png": [CAT], "empty.png": [], "missing.png": []}
    assert read_dataset(tmp_path).names == ("no", "cat")


def test_labelme_shapes(tmp_path):
    write_labelme(tmp_path / "pictures", ONE).joinpath("a.json").unlink()
    shapes = [
        {"label": "cat", "points": [[10, 5], [12, 9], [11, 6]], "shape_type": "polygon", "group_id": 1},
        {"label": "ball", "points": [[50, 25], [53, 29]], "shape_type": "circle"},
        {"label": "cat", "points": [[30, 25], [20, 20]], "shape_type": "rectangle", "group_id": 1},
        {"label": "nose", "points": [[1, 1]], "shape_type": "point"},
    ]
    (tmp_path / "labels").mkdir()
    (tmp_path / "labels/x.json").write_text(json.dumps({"shapes": shapes, "imagePath": "..\\pictures\\a.png"}))
    assert boxes(tmp_path / "labels") == {"a.png": [CAT, ("ball", [45, 20, 55, 30])]}


@pytest.mark.parametrize("layout", ["coco", "coco-annotations", "voc", "voc-lists", "yolo", "labelme"])
def test_splits(tmp_path, layout):
    parts = {"train": ONE, "valid": {"b.png": (BLANK, [CAT])}}
    for split, pictures in parts.items():
        if layout == "coco-annotations":
            write_coco(tmp_path, pictures, f"annotations/instances_{split}2017.json")
        elif layout == "voc-lists":
            (write_voc(tmp_path, pictures) / "ImageSets/Main").mkdir(parents=True, exist_ok=True)
            (tmp_path / f"ImageSets/Main/{split}.txt").write_text(next(iter(pictures))[0])
        else:
            WRITERS[layout](tmp_path / split, pictures)
    assert list(boxes(tmp_path)) == ["a.png"]
    assert list(boxes(tmp_path, "val")) == list(boxes(tmp_path, defaults=SCORING)) == ["b.png"]
    with pytest.raises(AsdError, match="no split 'test'"):
        boxes(tmp_path, "test")


@pytest.mark.parametrize(
    ("writer", "file", "content", "cause"),
    [
        (write_yolo, "labels/a.txt", "0 20 15 20 20", "line 1: the coordinates look like pixels"),
        (write_yolo, "labels/a.txt", "\n7 .2 .3 .2 .4", "line 2: class 7"),
        (write_yolo, "labels/a.txt", "0 0,2 0,3 0,2 0,4", "line 1"),
        (write_yolo, "labels/a.txt", "0 nan .3 .2 .4", "not a number"),
        (write_yolo, "classes.txt", "chat\xe9".encode("latin-1"), "not UTF-8"),
        (write_yolo, "classes.txt", None, "no class names"),
        (write_yolo, "data.yaml", "names: " + "[" * 9000, "nested"),
        (write_coco, "instances.json", '{"images": [', "not valid"),
        (write_coco, "instances.json", "", "not valid"),
        (write_coco, "instances.json", '// exported\n{"images": []}', "not valid"),
        (write_coco, "instances.json", '{"a":' * 2_000_000, "nested"),
        (write_voc, "Annotations/a.xml", '<!DOCTYPE a [<!ENTITY b "c">]><annotation>&b;</annotation>', "not valid VOC"),
        (write_voc, "Annotations/a.xml", "<annotation><object/></annotation>", "lacks its name"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_bad_annotations_name_their_cause(tmp_path, writer, file, content, cause):
    path = writer(tmp_path, ONE) / file
    path.unlink() if content is None else path.write_bytes(content if isinstance(content, bytes) else content.encode())
    with pytest.raises(AsdError, match=cause):
        read_dataset(tmp_path)


def test_shots_are_seeded_nested_and_ignore_the_rest(tmp_path):
    dataset = read_dataset(write_voc(tmp_path, squares(10, ["cat"])))

    def chosen(shots, seed):
        return {(index, box) for index, boxes in sample_shots(dataset, 0, shots, seed).items() for box in boxes}

    assert len(chosen(7, 0)) == 7 and chosen(3, 0) < chosen(7, 0) != chosen(7, 1)
    assert all(len(example.boxes) + len(example.ignore) == 2 for example in examples_of(dataset, "Cat", 5))
    assert len(examples_of(dataset, "part 7", 1)) == 1, "its only class is the one meant"
    with pytest.raises(AsdError, match="nearest names are: cat, dog"):
        examples_of(read_dataset(write_voc(tmp_path, squares(2))), "kat")


def test_photos_in_a_folder_per_class_and_labelled_counter_examples(tmp_path):
    for name in ("Cat", "dog"):
        (tmp_path / "photos" / name).mkdir(parents=True)
        Image.new("RGB", (9, 9)).save(tmp_path / "photos" / name / "1.jpg")
    (tmp_path / "photos/MEDIAPRO.XML").write_text("<MediaProfile/>")
    (example,) = examples_of(read_dataset(tmp_path / "photos"), "cat")
    assert example.whole and example.image.parent.name == "Cat"
    labelled = write_voc(tmp_path / "voc", ONE | {"b.png": (BLANK, [("dog", CAT[1])])})
    assert [example.image.name for example in counter_examples_in(labelled, "cat", {})] == ["b.png"]
