"""One line of the doctor's report."""

from dataclasses import dataclass
from typing import Literal


@dataclass(frozen=True)
class Finding:
    topic: str
    text: str
    level: Literal["ok", "note", "problem"] = "ok"  # A note is something absent that this machine may not need.
    cure: str | None = None

    def __str__(self) -> str:
        line = f"{self.level:<8}{self.topic}: {self.text}"
        return f"{line}\n{'':<8}-> {self.cure}" if self.cure else line
