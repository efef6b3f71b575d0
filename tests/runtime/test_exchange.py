import pytest
from safetensors import safe_open
from safetensors.numpy import load_file, save_file

from asd_edge import AsdError, Detector, Example
from tests.support.parts import columns, library_of
from tests.support.tiny import BLUE, RED, scene


@pytest.fixture
def taught(detector, red_example):
    detector.add_class("cat", text="small cat", threshold=0.3)
    detector.add_class("red/ü 🛴", red_example)
    return detector


@pytest.fixture
def file(tmp_path):
    return tmp_path / "classes.safetensors"


@pytest.fixture
def device(bundle, tmp_path):
    with Detector(bundle, tmp_path / "device.db") as opened:
        yield opened


@pytest.mark.parametrize("with_examples", [False, True])
def test_round_trip(taught, device, file, with_examples):
    library_of(taught).export_to(file, with_examples=with_examples)
    assert (b"JFIF" in file.read_bytes()) == with_examples
    assert library_of(device).import_from(file) == taught.classes
    assert columns(device) == columns(taught)
    assert library_of(device).import_from(file) == library_of(taught).import_from(file) == []


def test_an_import_never_overwrites_in_silence(taught, device, file):
    library_of(taught).export_to(file)
    device.add_class("red/ü 🛴", Example(*scene((BLUE, 2, 2))))
    own = columns(device)
    with pytest.raises(AsdError, match="Nothing was imported"):
        library_of(device).import_from(file)
    assert columns(device) == own
    assert library_of(device).import_from(file, "skip") == ["cat"]
    library_of(device).import_from(file, "replace")
    assert columns(device) == columns(taught)
    device.restore_class("red/ü 🛴")
    assert own.items() <= columns(device).items()


def test_another_model_takes_a_backup_but_not_columns(taught, other_bundle, file):
    with Detector(other_bundle) as other:
        library_of(taught).export_to(file)
        with pytest.raises(AsdError, match=r"holds columns for checkpoint .* mean nothing to other-checkpoint"):
            library_of(other).import_from(file)
        library_of(taught).export_to(file, with_examples=True)
        library_of(other).import_from(file)
        assert other.detect(scene((RED, 3, 3))[0]).names[0] == "red/ü 🛴"


def test_an_imported_column_is_kept_under_another_model_and_in_its_backups(taught, device, other_bundle, bundle, file):
    library_of(taught).export_to(file)
    library_of(device).import_from(file)
    with Detector(other_bundle, file.with_name("device.db")) as other:
        assert [(summary.name, summary.kind) for summary in library_of(other).summaries()] == [
            ("cat", "zero-shot"),
            ("red/ü 🛴", None),
        ]
        library_of(other).export_to(file, with_examples=True)
    with Detector(bundle) as restored:
        library_of(restored).import_from(file)
        assert columns(restored) == columns(device) == columns(taught)


def test_an_export_replaces_nothing_that_would_be_missed(taught, library, file, tmp_path):
    (tmp_path / "notes.txt").write_text("mine")
    library_of(taught).export_to(file, with_examples=True)
    for path, cause in (
        (library, "overwrite the input"),
        (tmp_path / "notes.txt", "not a class export"),
        (file, "is a backup"),
    ):
        with pytest.raises(AsdError, match=cause):
            library_of(taught).export_to(path)


@pytest.mark.parametrize(
    ("damage", "cause"),
    [("version", "newer format 9"), ("nan", "not valid"), ("short", "not valid"), ("cut", "Cannot read")],
)
def test_bad_files_change_nothing(taught, device, file, damage, cause):
    library_of(taught).export_to(file)
    tensors, metadata = load_file(file), safe_open(file, "np").metadata()
    tensors["column.1"] = {"nan": tensors["column.1"] * float("nan"), "short": tensors["column.1"][1:]}.get(
        damage, tensors["column.1"]
    )
    save_file(tensors, file, metadata | ({"asd_edge_classes": "9"} if damage == "version" else {}))
    if damage == "cut":
        file.write_bytes(file.read_bytes()[:-5])
    with pytest.raises(AsdError, match=cause):
        library_of(device).import_from(file)
    assert device.classes == []
