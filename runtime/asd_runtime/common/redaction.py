"""Keeping the passwords in URLs and GStreamer pipelines out of everything that is shown or stored.

Cameras take passwords under all sorts of names, so a setting is shown only if it is known to be harmless.
"""

import hashlib
import re

HIDDEN = "***"

# Settings that choose a picture, or say how it is sent.
_HARMLESS_KEYS = """
action bitrate block cam camera caps channel channelid channelno ch chn chid codec compression config-interval device
drop encoding-name flip-method format fps framerate height io-mode is-live latency max-buffers media method mjpeg
num-buffers pattern payload port profile proto protocols quality rate res resolution sensor-id size stream streamid
streamprofile streamtype subtype sync transport transportmode type unicast videocodec width
""".split()  # noqa: SIM905
_HARMLESS_VALUE = re.compile(r"[\w./()+-]{0,40}")
# Settings that say who is asking. They change with the password, so they have no part in telling cameras apart.
_CREDENTIAL_KEY = re.compile(
    r"(?i)[up]|pin|sid|(?:[a-z-]{0,12}_?)"
    r"(?:pas+(?:word|wd|phrase|code)?|pwd?|psw|psk|user(?:name|-?id)?|usr|login(?:use)?|account|token|key|secret|auth"
    r"|sig(?:nature)?|credentials?|session(?:id)?|expires?)"
)

# To the last @, because passwords are often typed with @ or / in them, unescaped.
_USER_INFO = re.compile(r"^(?:[^/@:?]*:(?!\d+(?:[/?]|$)).*|[^/?]*|[^/@:?]*:\d+[/?][^=]*)@", re.DOTALL)
_URL = re.compile(r"(?is)([a-z][a-z0-9+]*:/+)(.*)")
# Some recorders join their settings with _, as in /user=admin_password=secret_channel=1.
_SEPARATOR = re.compile(rf"(?i)([?&;#]|_(?=(?:password|{'|'.join(_HARMLESS_KEYS)})=))")
_PIPELINE_SETTING = re.compile(r"""([\w-]+)\s*=\s*("(?:[^"\\]|\\.)*"|'[^']*'|(?:(?!,\s*[\w-]+=)\S)*)""")
_URL_IN_TEXT = re.compile(r"(?i)(?<=')[a-z][a-z0-9+]+:/[^']*(?=')|\b[a-z][a-z0-9+]+:/\S*[^\s.,:;)'\"]")


def safe_name(address: str) -> str:
    """A name for the source at a URL or pipeline, with no secret in it.

    A new password leaves the name as it was. If anything else was hidden, the name ends in a short tag made from
    that, so that two cameras which differ only there still get two names.
    """
    hidden: list[str] = []
    shown = _without_secrets(address, hidden)
    if not hidden:
        return shown
    # What was hidden may be a password after all, so the tag is slow to compute and too short to confirm a guess.
    tag = hashlib.pbkdf2_hmac("sha256", ascii(hidden).encode(), ascii(shown).encode(), 100_000, dklen=2)
    return f"{shown} [{tag.hex()}]"


def without_secrets(address: str) -> str:
    """A URL or pipeline as it may be shown."""
    return _without_secrets(address, [])


def redact(message: str) -> str:
    """The message, with the secrets of any URL in it hidden. The words around a URL stay."""
    return _URL_IN_TEXT.sub(lambda url: without_secrets(url[0]), message)


def _without_secrets(address: str, hidden: list[str]) -> str:
    """Adds to `hidden` each part that is neither known to be harmless nor known to be a credential."""
    if url := _URL.fullmatch(address):
        return url[1] + _url_without_secrets(url[2], hidden)
    if " ! " in " ".join(address.split()):
        return _PIPELINE_SETTING.sub(lambda setting: _pipeline_setting(setting, hidden), address)
    if re.fullmatch(r"[^/\\]*:.*@.*|.*\?.*=.*", address):  # a URL whose scheme was left out
        return _url_without_secrets(address, hidden)
    return address


def _url_without_secrets(after_scheme: str, hidden: list[str]) -> str:
    rest = _USER_INFO.sub("", after_scheme)
    # The settings start at the query, or at the first part of the path that looks like one.
    start = re.search(r"[?;#]|(?<=/)(?=[^/?;#]*=)|$", rest)
    place, settings = rest[: start.start()], rest[start.start() :]  # type: ignore[union-attr]
    host, *folders = place.split("/")
    shown = "/".join([host, *(_hide(folder, hidden) if _is_random(folder) else folder for folder in folders)])

    after_credential = False
    for position, piece in enumerate(_SEPARATOR.split(settings)):
        key, equals, value = piece.partition("=")
        if position % 2 or not piece:
            shown += piece
        elif equals:
            shown += _setting(key, value, hidden)
            after_credential = bool(_CREDENTIAL_KEY.fullmatch(key))
        else:
            # After a password, a piece with no = is probably more of it, typed with an unescaped & or #.
            shown += HIDDEN if after_credential else _hide(piece, hidden)
    return shown


def _pipeline_setting(setting: re.Match[str], hidden: list[str]) -> str:
    key, value = setting[1], setting[2].strip("\"'")
    if key in ("location", "uri"):
        return f"{key}={_without_secrets(value, hidden)}"
    return _setting(key, value, hidden)


def _setting(key: str, value: str, hidden: list[str]) -> str:
    if key.lower() in _HARMLESS_KEYS and _HARMLESS_VALUE.fullmatch(value) and not _is_random(value):
        return f"{key}={value}"
    if _CREDENTIAL_KEY.fullmatch(key):
        return f"{key}={HIDDEN}"
    return _hide(f"{key}={value}", hidden)


def _hide(text: str, hidden: list[str]) -> str:
    hidden.append(text)
    return HIDDEN


def _is_random(text: str) -> bool:
    """Whether it looks like a generated key, which some recorders take in place of a password."""
    if re.search(r"(?i)[0-9a-f]{16}|[0-9a-f]{8}(-[0-9a-f]{4}){3}|([a-z0-9]{4}-){3}[a-z0-9]{4}\b", text):
        return True
    long_runs = re.findall(r"[A-Za-z0-9]{12,}", text)
    return any(len(re.findall(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])|[0-9]+", run)) > 5 for run in long_runs)
