"""The package's exceptions and its warning."""


class Error(Exception):
    """Something that reloom could not do. `line` is the line of the input at fault, if there is one."""

    def __init__(self, message: str, line: int | None = None) -> None:
        super().__init__(message)
        self.line = line


class InputError(Error, ValueError):
    """An input or an option cannot be used, or an outside tool is missing."""


class KernelError(Error):
    """A kernel was refused, did not compile, or faulted when it ran."""


class KernelWarning(UserWarning):
    """The result stands, but something was inferred or kept as it was."""
