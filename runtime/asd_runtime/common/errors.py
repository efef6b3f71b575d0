"""The one error type that users see."""


class AsdError(Exception):
    """A problem the user can fix. It prints as one line: the cause, then the cure."""

    def __init__(self, cause: str, cure: str) -> None:
        super().__init__(cause, cure)
        self.cause = " ".join(cause.split()).rstrip(".")
        self.cure = cure

    def __str__(self) -> str:
        return f"{self.cause}. {self.cure}"
