"""Totals of format 1, whose source names could hold a password."""

import re

from asd_runtime.common.redaction import safe_name

# All that the first release hid.
_USER_INFO = re.compile(r"(?:(?<=://)|(?<=:/)(?!/))(?:[^\s/@:]*:[^\n]*?|[^\s/]*)@(?![^\s]*@)")
_SETTING = re.compile(
    r"""(?i)((?:pass(?:word|wd|phrase)?|pwd?|token|key|secret|auth|sig(?:nature)?)=)("[^"]*"|[^&\s]*)"""
)


def first_release_name(address: str) -> str:
    """The name under which format 1 kept the totals of a URL or pipeline. It is not safe to show."""
    return _SETTING.sub(r"\1***", _USER_INFO.sub("", address))


def migrated_name(name: str) -> str:
    """What a name of format 1 becomes.

    That is usually its source's name today. It is not where the first release hid more than the password, such as
    the channel after it. Those totals move once more, when their source is next opened.
    """
    address, number = re.fullmatch(r"(.*?)( #\d+)?", name, re.DOTALL).groups("")  # type: ignore[union-attr]
    return safe_name(address) + number
