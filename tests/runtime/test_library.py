import shutil
import sqlite3
import threading
from contextlib import closing

import numpy as np
import pytest

from asd_edge import AsdError, Detector, Example
from asd_runtime.classes.teaching.lesson import Learnt
from asd_runtime.common.files import checksum
from tests.support.commands import eventually, run
from tests.support.parts import class_inputs, columns, library_of
from tests.support.tiny import BLUE, RED, scene


def test_classes_are_remembered_without_the_encoder_or_any_change_to_the_bundle(
    bundle, library, red_example, monkeypatch
):
    untouched = checksum(*sorted(bundle.iterdir()))
    with Detector(bundle, library) as detector:
        detector.add_class("cat", text="a small cat", threshold=0.4)
        detector.add_class("red", red_example)
        before = columns(detector)
    monkeypatch.setattr("asd_runtime.classes.making.open_encoder", None)
    with Detector(bundle, library) as detector:
        detector.add_class("cat")
        assert columns(detector) == before
    assert checksum(*sorted(bundle.iterdir())) == untouched


def test_a_class_below_its_own_threshold_hides_no_other(detector, red_example):
    detector.add_class("cat")
    alone = detector.detect(red_example.image, 0)
    detector.add_class("red", red_example)
    assert "red" in detector.detect(red_example.image, 0).names
    detector.add_class("red", threshold=1)
    assert detector.detect(red_example.image, 0).records() == alone.records()


def test_a_name_too_long_for_the_encoder_is_refused(detector):
    detector.add_class("x" * 38)
    with pytest.raises(AsdError, match="too long for the text encoder"):
        detector.add_class("x" * 39)
    assert detector.classes == ["x" * 38]


def test_names_added_together_get_the_columns_that_they_would_alone(bundle):
    names = [f"{'x' * (number % 3)} {number}" for number in range(150)]
    with Detector(bundle) as together, Detector(bundle) as alone:
        library_of(together).add_names(names)
        for name in names:
            alone.add_class(name)
        ours, theirs = (class_inputs(each).weights for each in (together, alone))
    assert np.abs(ours - theirs).max() < 1e-5


def test_a_comma_makes_a_list_unless_a_class_has_it(detector):
    detector.add_class("Bolt, long")
    assert library_of(detector).names_meant(["bolt, long", "nut, washer"]) == ["bolt, long", "nut", "washer"]


def test_the_limit_on_classes(detector):
    with pytest.raises(AsdError, match="4,097 classes, and this model takes 4,096"):
        library_of(detector).add_names(map(str, range(4097)))
    library_of(detector).add_names(map(str, range(4096)))
    assert len(detector.classes) == 4096 and len(detector.detect(scene()[0], 0))
    with pytest.raises(AsdError, match="takes 4,096"):
        detector.add_class("one more")


def test_removal_can_be_undone_even_after_the_name_is_added_again(detector, red_example):
    detector.add_class("red", red_example)
    before = columns(detector)
    detector.remove_class("Red")
    assert detector.classes == []
    detector.add_class("red")
    detector.restore_class("red")
    assert columns(detector) == before


def test_erasing_leaves_no_picture_in_the_file(detector, library, red_example):
    detector.add_class("red", red_example)
    fragment = library_of(detector).example("red", 1).jpeg[2000:2040]
    detector.remove_class("red")
    assert fragment in library.read_bytes()
    library_of(detector).remove(["red"], forever=True)
    assert fragment not in library.read_bytes() and not library_of(detector).removed()


def test_what_removed_classes_have_learnt_is_read_only_to_restore_one(detector, red_example, monkeypatch):
    for name in ("red, large", "red, small"):
        detector.add_class(name, red_example)
        detector.remove_class(name)
    read, unpack = [], Learnt.with_lesson
    monkeypatch.setattr(Learnt, "with_lesson", lambda *both: read.append(both) or unpack(*both))
    classes = library_of(detector)
    assert classes.names_meant(["red, large", "cup, pen"]) == ["red, large", "cup", "pen"]
    assert [each.pictures for each in classes.removed()] == [1, 1] and not read
    detector.restore_class("red, small")
    assert detector.classes == ["red, small"] and read


def test_deleting_the_last_example_returns_to_the_name(detector, red_example):
    detector.add_class("red")
    by_name = columns(detector)
    detector.add_class("red", red_example)
    library_of(detector).delete_example("red", 1)
    assert columns(detector) == by_name


def test_another_model_refits_and_the_first_keeps_its_columns(detector, other_bundle, library, red_example):
    detector.add_class("cat")
    detector.add_class("red", red_example)
    before = columns(detector)
    with Detector(other_bundle, library) as other:
        assert other.detect(scene((RED, 3, 3))[0]).names[0] == "red"
        assert columns(other)["cat"] != before["cat"] == columns(detector)["cat"] and columns(detector) == before
        other.add_class("red", Example(*scene((RED, 0, 4), seed=3)))
    assert columns(detector)["red"] != before["red"]


def test_only_stores_nothing_and_uses_what_was_taught(detector, bundle, library, red_example):
    detector.add_class("red", red_example)
    detector.add_class("cat")
    stored = library.read_bytes()
    with Detector(bundle, library, only=["RED", "dog"]) as narrow:
        assert list(columns(narrow)) == ["red", "dog"] and columns(narrow)["red"] == columns(detector)["red"]
    assert library.read_bytes() == stored


def test_changes_by_another_process_arrive_whole(detector, bundle, library, red_example):
    """Each frame's best box must carry the taught name, though its column's position keeps moving."""
    for name in ("a", "b"):
        detector.add_class(name, threshold=1)
    detector.add_class("red", red_example)
    seen, stop = [], threading.Event()

    def watch():
        while not stop.is_set():
            found = detector.detect(red_example.image)
            seen.append((found.names[0], int(found.class_id[0])))

    (thread := threading.Thread(target=watch)).start()
    try:
        for position, name in ((1, "a"), (0, "b")):
            run("asd-edge", "classes", "remove", name, "--model", bundle, "--classes", library)
            eventually(lambda position=position: seen[-1][1] == position)
    finally:
        stop.set()
        thread.join()
    assert {name for name, _ in seen} == {"red"}


def test_a_library_copied_over_the_old_one_is_picked_up(detector, bundle, library, tmp_path):
    detector.add_class("cat")
    detector.detect(scene()[0])
    with Detector(bundle, tmp_path / "new.db") as other:
        other.add_class("dog")
    shutil.move(tmp_path / "new.db", library)
    eventually(lambda: set(detector.detect(scene()[0], 0).names) == {"dog"})


def test_two_teachers_of_one_class_both_count(detector, bundle, library, red_example, monkeypatch):
    make, interrupted = library_of(detector)._maker.make, []

    def make_while_another_writes(*arguments):
        if not interrupted:
            with Detector(bundle, library) as other:
                interrupted.append(other.add_class("thing", Example(*scene((BLUE, 3, 3)))))
        return make(*arguments)

    monkeypatch.setattr(library_of(detector)._maker, "make", make_while_another_writes)
    assert detector.add_class("thing", red_example).objects == 3


@pytest.mark.parametrize(
    ("change", "cause"),
    [("PRAGMA user_version = 3", "newer format 3"), ("PRAGMA application_id = 5", "another program's")],
)
def test_a_foreign_file_is_refused_untouched(detector, bundle, library, change, cause):
    detector.add_class("cat")
    with closing(sqlite3.connect(library)) as connection:
        connection.execute(change)
    content = library.read_bytes()
    for attempt in (
        lambda: Detector(bundle, library),
        lambda: detector.add_class("dog"),
        lambda: detector.remove_class("cat"),
    ):
        with pytest.raises(AsdError, match=cause):
            attempt()
    assert library.read_bytes() == content


def test_detections_slice_and_crop(detector, red_example):
    detector.add_class("red", red_example)
    image, boxes = scene((RED, 3, 2))
    frame = np.zeros((700, 900, 3), np.uint8)
    frame[100:356, 500:756] = image
    found = detector.detect(frame, crop=(500, 100, 256, 256))
    assert np.allclose(found[0].xyxy, np.add(boxes, (500, 100, 500, 100)), atol=4)
    assert len(found[found.confidence > 2]) == 0 and found[:1].names == ["red"]
    with pytest.raises(AsdError, match="outside the 900×700 frame"):
        detector.detect(frame, crop=(900, 0, 10, 10))
