"""The errors that users see."""


class AsdError(Exception):
    """A problem the user can fix. It prints as one line: the cause, then the cure."""

    def __init__(self, cause: str, cure: str) -> None:
        super().__init__(cause, cure)
        self.cause = " ".join(cause.split()).rstrip(".")
        self.cure = cure

    def __str__(self) -> str:
        return f"{self.cause}. {self.cure}"


class MachineError(AsdError):
    """The fault is in the machine, such as its disk, its GPU or a stored file, and not in what was asked of it."""


class PasswordRefusedError(AsdError):
    """A camera refuses to let the user in. Trying again soon would make it lock the account."""


def describe(error: BaseException) -> str:
    """Any error as one line."""
    if isinstance(error, AsdError):
        return str(error)
    return " ".join(f"{type(error).__name__}: {error}".split()).rstrip(".") + "."
