"""Class names as pixels, in any script. OpenCV 4's own fonts have only ASCII."""

import shutil
import subprocess
from functools import lru_cache
from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw, ImageFont

from asd_runtime.common.arrays import Bgr

_FIRST_UNCOVERED = "\u0530"  # DejaVu has Latin, Greek and Cyrillic, which all come before this.


@lru_cache(maxsize=1024)
def lettering(text: str, size: int, background: tuple[int, int, int]) -> Bgr:
    """Black text on a colour, as tall as `size` and a third."""
    file, legible = _font_for(text)
    font = ImageFont.truetype(file, size) if file else ImageFont.load_default(size)
    image = Image.new("RGB", (max(1, round(font.getlength(legible))), size * 4 // 3), background)
    ImageDraw.Draw(image).text((0, size), legible, "black", font, anchor="ls")
    return np.asarray(image)


@lru_cache(maxsize=4096)
def _font_for(text: str) -> tuple[Path | None, str]:
    """A font that has the whole text or, where none is installed, the text spelt in Latin letters.

    None stands for Pillow's own font, which is all that most names need.
    """
    if text.isascii():
        return None, text
    if max(text) >= _FIRST_UNCOVERED and shutil.which("fc-list"):
        pattern = ":scalable=true:color=false:charset=" + " ".join(f"{ord(character):x}" for character in set(text))
        listing = subprocess.run(
            ["fc-list", "--format=%{file}\n", pattern], capture_output=True, text=True, check=False
        )
        if files := listing.stdout.splitlines():
            return Path(min(files, key=lambda file: ("Sans" not in file, "Regular" not in file, len(file)))), text
    if max(text) >= _FIRST_UNCOVERED:
        from anyascii import anyascii

        text = "".join(character if character < _FIRST_UNCOVERED else anyascii(character) for character in text)
    from matplotlib.font_manager import findfont  # Matplotlib ships DejaVu.

    return Path(findfont("DejaVu Sans")), text
