"""Small files as each tool's documentation shows them, against their COCO twin. And layouts with splits."""

import json
import shutil

import numpy as np
import pytest
from PIL import Image

from asd_edge import AsdError
from asd_edge.datasets import SCORING, read_dataset
from asd_edge.datasets.overlap import warn_if_trained_on
from tests.support.labelled import squares, write_coco, write_voc

CVAT = """<?xml version="1.0" encoding="utf-8"?>
<annotations><version>1.1</version><meta><task><labels><label><name>cat</name></label></labels></task></meta>
  <image id="0" name="a b.jpg" width="200" height="100">
    <box label="cat" occluded="0" xtl="20.00" ytl="10.00" xbr="60.00" ybr="50.00" z_order="0"/>
    <box label="dög" occluded="0" xtl="90" ytl="40" xbr="150" ybr="60" rotation="90.00"/>
    <points label="cat" points="1,1"/><tag label="cat"/>
  </image>
</annotations>"""
SIZE = {"original_width": 200, "original_height": 100}
CAT = {"x": 10, "y": 10, "width": 20, "height": 40, "rotation": 0, "rectanglelabels": ["cat"]}
DOG = {"x": 65, "y": 20, "width": 30, "height": 20, "rotation": 90, "rectanglelabels": ["dög"]}
RESULTS = [{"from_name": "label", "type": "rectanglelabels", **SIZE, "value": each} for each in (CAT, DOG)]
TASK = {"id": 1, "annotations": [{"result": RESULTS}, {"was_cancelled": True, "result": []}], "predictions": []}
CENTRED = [
    {"label": "cat", "coordinates": {"x": 40, "y": 30, "width": 40, "height": 40}},
    {"label": "dög", "coordinates": {"x": 120, "y": 50, "width": 20, "height": 60}},
]
CSV = """filename,width,height,class,xmin,ymin,xmax,ymax
a b.jpg,200,100,cat,20,10,60,50
a b.jpg,200,100,dög,110,20,130,80
"""


def coco(*annotations):
    categories = [{"id": 1, "name": "cat"}, {"id": 2, "name": "dög"}]
    boxes = [{"image_id": 1, "category_id": number, **each} for number, each in enumerate(annotations, 1)]
    return {"images": [{"id": 1, "file_name": "a b.jpg"}], "categories": categories, "annotations": boxes}


FILES = {
    "twin.json": coco({"bbox": [20, 10, 40, 40], "iscrowd": 0.0}, {"bbox": [110, 20, 20, 60]}),
    "instances_default.json": coco(
        {"bbox": [20, 10, 40, 40], "iscrowd": 1, "segmentation": {"counts": []}, "attributes": {"occluded": False}},
        {"bbox": [90, 40, 60, 20], "iscrowd": 0, "attributes": {"occluded": False, "rotation": 90.0}},
    ),
    "annotations.xml": CVAT,
    "project.json": [TASK | {"data": {"image": "/data/upload/1/0c5e7a1f-a%20b.jpg"}}, {"data": {"image": "b.jpg"}}],
    "task.json": TASK | {"data": {"note": "x", "photo": "/data/local-files/?d=my%20data/a%20b.jpg"}},
    "min.json": [{"image": "s3://bucket/a b.jpg", "id": 1, "label": [CAT | SIZE, DOG | SIZE]}],
    "_annotations.createml.json": [{"image": "a b.jpg", "annotations": CENTRED}],
    "apple.json": [{"imagefilename": "a b.jpg", "annotation": CENTRED}],
    "_annotations.csv": CSV,
    "excel.csv": CSV.title().replace(",", ";").replace("\n", "\r\n").replace(";20;10", ";20,0;10") + ";;;\r\n",
}


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig"])
@pytest.mark.parametrize("name", FILES)
def test_the_same_boxes(tmp_path, name, encoding):
    Image.new("RGB", (200, 100)).save(tmp_path / "a b.jpg")
    (tmp_path / name).write_text(FILES[name] if isinstance(FILES[name], str) else json.dumps(FILES[name]), encoding)
    for path in (tmp_path, tmp_path / name):
        dataset = read_dataset(path)
        (sample,) = dataset.samples
        assert [dataset.names[label].lower() for label in sample.labels] == ["cat", "dög"] and not sample.ignored.any()
        assert np.allclose(sample.boxes, [(20, 10, 60, 50), (110, 20, 130, 80)], atol=1e-3)


def stems(path, **options):
    return sorted(sample.path.stem for sample in read_dataset(path, **options).samples)


def test_a_vocdevkit_keeps_its_splits_apart(tmp_path):
    for year, prefix in (("VOC2007", "a"), ("VOC2012", "b")):
        write_voc(tmp_path / year, squares(3, prefix=prefix))
        (tmp_path / year / "ImageSets/Main").mkdir(parents=True)
        for number, split in enumerate(["train", "val", "test"][: 3 if prefix == "a" else 2]):
            (tmp_path / year / f"ImageSets/Main/{split}.txt").write_text(f"{prefix}{number}\n")
    assert [stems(tmp_path, split=split) for split in (None, "val", "test")] == [["a0", "b0"], ["a1", "b1"], ["a2"]]
    assert stems(tmp_path / "VOC2007/Annotations") == ["a0"]


@pytest.fixture
def darknet(tmp_path):
    (tmp_path / "obj").mkdir()
    for name in "ab":
        Image.new("RGB", (20, 20), "red" if name == "a" else "blue").save(tmp_path / f"obj/{name}.jpg")
        (tmp_path / f"obj/{name}.txt").write_text("0 0.5 0.5 0.5 0.5")
    files = {"obj.names": "cat", "first.txt": "data/obj/a.jpg", "second.txt": "data/obj/b.jpg"}
    files["obj.data"] = (
        "classes = 1\ntrain  = data/first.txt\nvalid=data/second.txt\nnames = data/obj.names\nbackup = b/"
    )
    for name, text in files.items():
        (tmp_path / name).write_text(text)
    return tmp_path


def test_darknet(darknet):
    for path in (darknet, darknet / "obj.data"):
        assert (stems(path), stems(path, defaults=SCORING)) == (["a"], ["b"])


def test_two_datasets_in_a_folder(darknet):
    write_coco(darknet, squares(1), "instances_val2017.json")
    with pytest.raises(AsdError, match=r"more than one dataset: COCO .* and YOLO"):
        read_dataset(darknet)


def test_a_picture_in_both_splits_gets_a_message(darknet, caplog):
    warn_if_trained_on(darknet, read_dataset(darknet, "val"))
    assert not caplog.text
    shutil.copy(darknet / "obj/a.jpg", darknet / "obj/b.jpg")
    warn_if_trained_on(darknet, read_dataset(darknet, "val"))
    assert "b.jpg, are also among those for training" in caplog.text


def test_an_empty_class_name_names_its_file(darknet):
    (darknet / "data.yaml").write_text("names: ['', cat]")
    with pytest.raises(AsdError, match=r"data\.yaml"):
        read_dataset(darknet)
