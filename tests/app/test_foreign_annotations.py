"""Annotations that cannot be read are refused by name, and never taken for plain photos."""

import json

import pytest
from PIL import Image

from asd_edge import AsdError
from asd_edge.datasets import read_dataset

REGION = {"shape_attributes": {"name": "rect", "x": 1, "y": 1, "width": 5, "height": 5}}


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig"])
@pytest.mark.parametrize(
    ("name", "file", "content"),
    [
        ("Label Studio's table", "tasks.csv", 'image,label\na.jpg,"[{""rectanglelabels"": [""cat""]}]"'),
        ("VIA", "via.json", {"a.jpg631": {"filename": "a.jpg", "regions": [REGION]}}),
        ("VIA", "via.csv", "filename,file_size,region_shape_attributes\na.jpg,631,{}"),
        ("Supervisely", "ann/a.jpg.json", {"size": {}, "objects": [{"classTitle": "cat", "points": {}}]}),
        ("an unknown format", "boxes.jsonl", {"file": "a.jpg", "bbox": [1, 1, 5, 5]}),
        ("an unknown format", "_annotations.txt", "a.jpg 1,1,5,5,0"),
    ],
)
def test_refused_by_name(tmp_path, name, file, content, encoding):
    Image.new("RGB", (9, 9)).save(tmp_path / "a.jpg")
    (tmp_path / file).parent.mkdir(exist_ok=True)
    (tmp_path / file).write_text(content if isinstance(content, str) else json.dumps(content), encoding)
    for path in (tmp_path, tmp_path / file):
        with pytest.raises(AsdError, match=f"annotations in {name}, which cannot be read"):
            read_dataset(path)


def test_files_that_only_describe_photos_are_no_annotations(tmp_path):
    Image.new("RGB", (9, 9)).save(tmp_path / "a.jpg")
    (tmp_path / "a.jpg.json").write_text('{"title": "a.jpg", "geoData": {"latitude": 1.5}}')
    (tmp_path / "prices.csv").write_text("photo,price\na.jpg,12")
    (tmp_path / "notes.txt").write_text("a.jpg is the best")
    assert read_dataset(tmp_path).format == "photos"
