"""Keeping the passwords in URLs and pipelines out of everything that is shown or stored."""

import re

# To the last @, because passwords are often typed with @ or / in them, unescaped.
_USER_INFO = re.compile(r"(?:(?<=://)|(?<=:/)(?!/))(?:[^\s/@:]*:[^\n]*?|[^\s/]*)@(?![^\s]*@)")
_SETTING = re.compile(
    r"""(?i)((?:pass(?:word|wd|phrase)?|pwd?|token|key|secret|auth|sig(?:nature)?)=)("[^"]*"|[^&\s]*)"""
)


def redact(text: str) -> str:
    return _SETTING.sub(r"\1***", _USER_INFO.sub("", text))
