"""Every failure that a user is told about. `api` gives each class its HTTP status."""


class BarlensError(Exception):
    """A stable `code` for programs, and a `detail` that names the cause and what to do."""

    def __init__(self, code: str, detail: str) -> None:
        super().__init__(code, detail)
        self.code = code
        self.detail = detail

    def __str__(self) -> str:
        return self.detail


class InvalidInputError(BarlensError):
    """The request or its data cannot be used as sent."""


class NotFoundError(BarlensError):
    """No such dataset, model or job."""


class ConflictError(BarlensError):
    """The request clashes with what is stored."""


class LimitError(BarlensError):
    """The input is past a limit. The detail names the setting or parameter."""


class OverloadedError(BarlensError):
    """Too much work is waiting. The same request can succeed later."""


class UnavailableError(BarlensError):
    """The database, disk or device failed. The request was not at fault."""
