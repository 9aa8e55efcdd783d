"""The package's exceptions. Bad arguments raise the built-in ValueError and TypeError."""

from ._reports import Exhaustion


class Error(RuntimeError):
    """The base of this package's exceptions."""

    cuda_code: int | None = None
    """The driver's `CUresult`, if the driver failed or a kernel faulted."""


class NoGpuError(Error):
    """There is no NVIDIA driver, no such card, or a card that is not supported."""


class OutOfMemoryError(Error, MemoryError):
    """The device cannot hold the heap."""


class CudaError(Error):
    """A driver call failed, or a kernel faulted."""


class ExhaustedError(Error, MemoryError):
    """The heap refused requests. If `cuda_code` is set, a kernel then faulted or trapped."""

    report: Exhaustion
    """Absent if a list could not grow because its kernel had no heap."""


class MisuseError(Error):
    """A checked heap caught a wrong free or write. The heap stays valid."""
