import pytest
from hypothesis import given
from hypothesis import strategies as st

from asd_runtime.common.errors import AsdError
from asd_runtime.common.names import clean_name, name_key, split_names
from asd_runtime.pictures.lettering import lettering


@pytest.mark.parametrize(
    ("typed", "names"),
    [
        (["person, car"], ["person", "car"]),
        (["person,car,", " Car ", "PERSON"], ["person", "car"]),
        (["traffic   light", "traffic_light"], ["traffic light"]),
        (["cafe\u0301", "CAFÉ"], ["café"]),
        (["猫，犬", "🛴", "a/b"], ["猫", "犬", "🛴", "a/b"]),
    ],
)
def test_names_as_typed(typed, names):
    assert split_names(typed) == names


@pytest.mark.parametrize("typed", ["", " , ", "a\x00b", "\x1b[31m", "\udcff", "x" * 201])
def test_bad_names(typed):
    with pytest.raises(AsdError):
        split_names([typed])


@given(st.text(st.characters(categories=["L", "N", "P", "S"]), min_size=1, max_size=20))
def test_cleaning_is_stable(text):
    assert clean_name(clean_name(text)) == clean_name(text)
    assert name_key(f"  {text} ") == name_key(clean_name(text))


@pytest.mark.parametrize(("one", "other"), [("é", "è"), ("кот", "пёс"), ("猫", "犬"), ("🛴", "🚲"), ("कख", "गघ")])
@pytest.mark.parametrize("system_fonts", [True, False])
def test_names_are_drawn_as_themselves_and_not_as_blank_glyphs(monkeypatch, one, other, system_fonts):
    if not system_fonts:
        monkeypatch.setenv("PATH", "")
    drawn = [lettering(f"{name}{' ' * system_fonts}", 20, (255, 255, 255)) for name in (one, other)]
    assert drawn[0].min() < 100 and drawn[0].tobytes() != drawn[1].tobytes()
