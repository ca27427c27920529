"""The exceptions that reach a user. Each message is one sentence that names the cause."""

import traceback

from pydantic import ValidationError


class RegardError(Exception):
    """Anything that regard refuses or fails to do, on purpose and in words."""


class InputError(RegardError):
    """A picture, a text or an option is malformed, or asks for something that is not served."""


class LimitError(InputError):
    """An input is past a stated limit."""


class UnknownModelError(RegardError):
    """No model has the name that was asked for."""


class BusyError(RegardError):
    """The same request may succeed later."""

    def __init__(self, message: str, retry_s: int = 1) -> None:
        super().__init__(message)
        self.retry_s = retry_s


class QueueFullError(BusyError):
    """Too much work waits already."""


class WaitError(BusyError):
    """The request's deadline passed before its work had begun."""


class NotReadyError(BusyError):
    """The models are still loading, or have been closed."""


class OverwrittenError(NotReadyError):
    """A file of a loaded model was written to, so the model answers nothing more."""


class ModelError(RegardError):
    """A model ran and gave no usable answer."""


class BundleError(RegardError):
    """A bundle is damaged, or cannot run at the precision that was asked for."""


class DeviceError(RegardError):
    """The device that was asked for is missing or unusable."""


class ExportError(RegardError):
    """A checkpoint cannot be read, is not supported, or failed its check."""


def check_index(name: str, index: int | None, count: int) -> None:
    if index is not None and not 0 <= index < count:
        raise InputError(f"{name} must be from 0 to {count - 1}.")


def describe_invalid(error: ValidationError) -> str:
    """Name the first invalid field, and leave out its value, which may be private."""
    first = error.errors()[0]
    message = first["msg"].removeprefix("Value error, ")
    return f"{first['loc'][0]}: {message}" if first["loc"] else message


def release_frames(error: BaseException | None) -> None:
    """Free the bodies and pixels that a handled error's frames hold, often in a cycle."""
    while error:
        traceback.clear_frames(error.__traceback__)
        error = error.__context__


def first_line(error: BaseException) -> str:
    """Shorten another library's error to what fits in a one-line message."""
    return str(error).strip().partition("\n")[0] or type(error).__name__
