"""The one exception that users are meant to read."""


class MeshpassError(Exception):
    """A failure whose message names the cause and, where there is one, the remedy."""

    def __init__(self, cause: str, remedy: str = "") -> None:
        super().__init__(f"{cause.rstrip('.')}. {remedy}" if remedy else cause)
        self.cause = cause
        self.remedy = remedy


class UnreachableError(MeshpassError):
    """A server does not answer. Each try says so in other words: closed, reset, refused, silent."""

    is_shared = False  # many of the program's tasks use that server, and one speaks for them all
