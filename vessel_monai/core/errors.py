"""The error that commands print without a traceback."""


class VesselError(Exception):
    """An error that the user can correct. The message names its cause."""


class ModelError(VesselError):
    """A bundle cannot be used, whatever the image."""


class StoppedError(VesselError):
    """A valid call was interrupted by a system error, such as a full disk."""


class UnsuitableError(VesselError):
    """The file is valid, but shows nothing that this product analyses."""


class NotAnImageError(UnsuitableError):
    """The file's content is in no image format that we read."""


def find_vessel_error(error: BaseException | None) -> VesselError | None:
    """The `VesselError` in the chain of causes; MONAI wraps it in its own errors."""
    while error is not None and not isinstance(error, VesselError):
        error = error.__cause__
    return error


def describe_error(error: BaseException) -> str:
    """The most specific message in a chain of errors."""
    if cause := find_vessel_error(error):
        return str(cause)
    while error.__cause__ is not None:
        error = error.__cause__
    return f"{type(error).__name__}: {error}"
