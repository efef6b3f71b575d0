"""Writing one set of labelled pictures in each format. A set is {file name: (picture, [(name, xyxy), …])}."""

import json
import struct
import zlib

import cv2

from tests.support import tiny

COLOURS = {"cat": tiny.RED, "dog": tiny.GREEN, "bird": tiny.BLUE, "cow": (40, 220, 220)}


def squares(count, names=("cat", "dog"), prefix="p"):
    pictures = {}
    for number in range(count):
        chosen = [names[number % len(names)], names[0]]
        image, boxes = tiny.scene(
            (COLOURS[chosen[0]], number % 6, 0), (COLOURS[chosen[1]], number * 2 % 7, 4), seed=number
        )
        pictures[f"{prefix}{number}.png"] = image, list(zip(chosen, boxes, strict=True))
    return pictures


def _write(folder, pictures):
    folder.mkdir(parents=True, exist_ok=True)
    for file, (image, _) in pictures.items():
        cv2.imwrite(str(folder / file), image)
    return list(dict.fromkeys(name for _, boxes in pictures.values() for name, _ in boxes))


def write_coco(folder, pictures, file="instances.json"):
    names = _write(folder / "images", pictures)
    document = {
        "images": [],
        "annotations": [],
        "categories": [{"id": 3 * i + 1, "name": n} for i, n in enumerate(names)],
    }
    for number, (name, (image, boxes)) in enumerate(pictures.items()):
        document["images"].append({"id": number, "file_name": name, "width": image.shape[1], "height": image.shape[0]})
        for label, (left, top, right, bottom) in boxes:
            bbox = [left, top, right - left, bottom - top]
            document["annotations"].append(
                {"image_id": number, "category_id": 3 * names.index(label) + 1, "bbox": bbox}
            )
    (folder / file).parent.mkdir(exist_ok=True)
    (folder / file).write_text(json.dumps(document))
    return folder


def write_voc(folder, pictures):
    _write(folder / "JPEGImages", pictures)
    (folder / "Annotations").mkdir(exist_ok=True)
    for file, (image, boxes) in pictures.items():
        text = f"<annotation>\n<filename>{file}</filename>\n"
        text += f"<size><width>{image.shape[1]}</width><height>{image.shape[0]}</height></size>\n"
        for name, (left, top, right, bottom) in boxes:
            corners = f"<xmin>{left + 1}</xmin><ymin>{top + 1}</ymin><xmax>{right}</xmax><ymax>{bottom}</ymax>"
            text += f"<object><name>{name}</name><bndbox>{corners}</bndbox></object>\n"
        (folder / "Annotations" / file).with_suffix(".xml").write_text(text + "</annotation>\n")
    return folder


def write_yolo(folder, pictures):
    names = _write(folder / "images", pictures)
    (folder / "labels").mkdir(exist_ok=True)
    (folder / "classes.txt").write_text("\n".join(names) + "\n")
    for file, (image, boxes) in pictures.items():
        h, w = image.shape[:2]
        rows = [
            f"{names.index(n)} {(a + c) / 2 / w} {(b + d) / 2 / h} {(c - a) / w} {(d - b) / h}\n"
            for n, (a, b, c, d) in boxes
        ]
        (folder / "labels" / file).with_suffix(".txt").write_text("".join(rows))
    return folder


def write_labelme(folder, pictures):
    _write(folder, pictures)
    for file, (image, boxes) in pictures.items():
        shapes = [{"label": name, "points": [box[:2], box[2:]], "shape_type": "rectangle"} for name, box in boxes]
        document = {"shapes": shapes, "imagePath": file, "imageWidth": image.shape[1], "imageHeight": image.shape[0]}
        (folder / file).with_suffix(".json").write_text(json.dumps(document))
    return folder


WRITERS = {"coco": write_coco, "voc": write_voc, "yolo": write_yolo, "labelme": write_labelme}


def png_header(width, height):
    """A file that claims this size, and has no pixels."""

    def chunk(body):
        return struct.pack(">I", len(body) - 4) + body + struct.pack(">I", zlib.crc32(body))

    return (
        b"\x89PNG\r\n\x1a\n" + chunk(b"IHDR" + struct.pack(">IIBBBBB", width, height, 8, 2, 0, 0, 0)) + chunk(b"IDAT")
    )
