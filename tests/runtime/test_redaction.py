import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

from asd_runtime.common.redaction import redact, safe_name, without_secrets

PLACES = [
    "rtsp://admin:{}@cam:554/live",
    "http://cam/videostream.cgi?loginuse=admin&loginpas={}&channel=2",
    "http://cam/snap?motdepasse={}",
    "rtsp://cam:554/user=admin_password={}_channel=1_stream=0.sdp",
    "rtsp://cam/live;pw={}",
    "x ! src location=http://u:{}@cam ! y",
    'rtspsrc location=rtsp://cam/a extra-secret="{}" ! y',
]


@given(st.text("ab@/:#?%&=!_;", max_size=8), st.sampled_from(PLACES))
def test_no_password_survives(symbols, place):
    address = place.format(f"SEC{symbols}RET")
    for shown in (without_secrets(address), redact(f"Unexpected {address.split('location=')[-1].split()[0]!r}. Quote")):
        assert "SEC" not in shown and "RET" not in shown


@pytest.mark.parametrize(
    ("address", "shown"),
    [
        ("rtsp://cam:554/Streaming/Channels/101", None),
        ("rtsp://cam/h264Preview_01_main", None),
        ("rtsp://cam/cam/realmonitor?channel=1&subtype=0", None),
        ("videotestsrc is-live=true ! video/x-raw,width=320,height=240", None),
        ("footage/10:30 a.mp4", None),
        ("http://cam/v?user=a&pwd=SECRET&channel=2", "http://cam/v?user=***&pwd=***&channel=2"),
        ("rtsp://cam/user=admin_password=SECRET_channel=1", "rtsp://cam/user=***_password=***_channel=1"),
        ("rtsp://cam:554/live?user=me@example.org&pwd=SECRET", "rtsp://cam:554/live?user=***&pwd=***"),
        ("rtsps://cam:7441/q8ZxT2kLp0WvN5aB?enableSrtp", "rtsps://cam:7441/***?***"),
        ('rtspsrc user-pw="a b" ! x', "rtspsrc user-pw=*** ! x"),
        ("rtsp://admin:two words@cam/live", "rtsp://cam/live"),
        ("rtsp://admin:123/45@cam/live", "rtsp://cam/live"),
        ("rtsp:/admin:SECRET@cam", "rtsp:/cam"),
        ("admin:SECRET@cam/live", "cam/live"),
    ],
)
def test_what_is_shown(address, shown):
    assert without_secrets(address) == (shown or address)


@pytest.mark.parametrize("place", [place for place in PLACES if "motdepasse" not in place])
def test_a_new_password_keeps_the_name(place):
    assert safe_name(place.format("one")) == safe_name(place.format("other"))


@pytest.mark.parametrize(
    "place", ["http://cam/v?pwd=x&channel={}", "http://cam/v?pwd=x&vue={}", "rtsp://cam/q8ZxT2kLp0W{}"]
)
def test_two_channels_have_two_names(place):
    first, again, second = (safe_name(place.format(channel)) for channel in (1, 1, 2))
    assert first == again != second and re.fullmatch(r"\S+( \[[0-9a-f]{4}\])?", first)


def test_the_words_around_a_url_stay():
    message = "Cannot reach mqtt://127.0.0.1:1883/yard: no answer. Write USER:PASSWORD@HOST, or a key=value pair."
    assert redact(message) == message
