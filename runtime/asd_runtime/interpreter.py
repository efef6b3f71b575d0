"""Running Python in another process."""

import sys


def python_command(code: str, *arguments: object) -> list[str]:
    """This interpreter, without the working folder on its path: a user's `cv2.py` there must not be imported."""
    return [sys.executable, "-c", f"import sys; sys.path[:] = filter(None, sys.path); {code}", *map(str, arguments)]
