"""Dates and times as people type and read them. They are local unless they carry an offset."""

import re
import time
from datetime import date, datetime, timedelta

from dateutil.parser import isoparse

from asd_runtime.common.errors import AsdError

_DAYS_AGO = {"today": 0, "yesterday": 1}
_SECONDS = {"s": 1, "min": 60, "h": 3600, "d": 86400}
_LAST_YEAR = 2999


def parse_time(text: str) -> float:
    """In UTC epoch seconds. It takes ISO 8601, `today`, `yesterday`, and a time ago such as `7d` or `90min`."""
    text = text.strip()
    if text.lower() in _DAYS_AGO:
        return midnight(date.today() - timedelta(_DAYS_AGO[text.lower()]))
    if ago := re.fullmatch(r"(\d{1,4}) ?(s|min|h|d)", text):
        return time.time() - int(ago[1]) * _SECONDS[ago[2]]
    try:
        moment = isoparse(text)
        if 1970 <= moment.year <= _LAST_YEAR:
            return moment.timestamp()
    except (ValueError, OverflowError, OSError):
        pass
    raise AsdError(f"Cannot read the time {text!r}", "Write it as in 2027-01-04T08:00, or 2027-01-04T08:00+01:00.")


def midnight(day: date) -> float:
    return datetime(day.year, day.month, day.day).timestamp()


def local_text(utc: float) -> str:
    """ISO 8601, with the offset."""
    return datetime.fromtimestamp(utc).astimezone().isoformat(timespec="seconds")
