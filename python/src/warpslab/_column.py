"""What `Heap.gather` gives."""

from __future__ import annotations

from typing import Any, NoReturn

import numpy as np
import numpy.typing as npt

from ._abi import DEVICE_CPU, ELEMENT_SIZE_BITS, ElementKind
from ._arrays import ArrayView, element_type
from ._library import ColumnHandle

_KINDS = {"u": ElementKind.UNSIGNED, "i": ElementKind.SIGNED, "f": ElementKind.FLOAT}


def list_element(dtype: Any) -> np.dtype[Any]:
    """The type of a list's elements. `str` and `bytes` stand for bytes."""
    element = np.dtype(np.uint8) if dtype is str or dtype is bytes else element_type(dtype)
    fits = 0 < element.itemsize < 1 << ELEMENT_SIZE_BITS
    if element.hasobject or not element.isnative or not fits:
        raise TypeError(f"a list cannot hold {element}")
    return element


def type_code(element: np.dtype[Any]) -> int:
    """`WARPSLAB_TYPE` of `warpslab_list.h`."""
    return _KINDS.get(element.kind, ElementKind.OPAQUE) << ELEMENT_SIZE_BITS | element.itemsize


class Column:
    """Rows in Arrow's layout: row `i` is `values[offsets[i]:offsets[i + 1]]`.

    Its memory is on the heap's device, outside the heap, and lasts as long as any array made from it.
    Whatever gives out that memory first waits for the gather to end.
    """

    def __init__(self, handle: ColumnHandle, device: int, rows: int, dtype: Any) -> None:
        self._handle = handle
        self._device = device
        self._rows = rows
        self._element = list_element(dtype)
        self._text = dtype if dtype is str or dtype is bytes else None

    def __len__(self) -> int:
        return self._rows

    @property
    def offsets(self) -> ArrayView:
        """An `int64` for each row, and one more, without a copy."""
        return self._view(self._handle.offsets, (self._rows + 1,), np.dtype(np.int64))

    @property
    def values(self) -> ArrayView:
        """The elements of all the rows, without a copy."""
        shape = (self._handle.value_count, *self._element.shape)
        return self._view(self._handle.values, shape, self._element.base)

    def _view(self, address: int, shape: tuple[int, ...], element: np.dtype[Any]) -> ArrayView:
        self._handle.read(None, None)
        return ArrayView(self._handle, self._device, address, shape, element)

    def to_numpy(self) -> tuple[npt.NDArray[np.int64], npt.NDArray[Any]]:
        """Copies the offsets and the values to the host."""
        offsets = np.empty(self._rows + 1, np.int64)
        values = np.empty(self._handle.value_count, self._element)
        self._handle.read(offsets.ctypes.data, values.ctypes.data)
        return offsets, values

    def to_arrow(self) -> Any:
        """Copies it to a pyarrow `large_list` array, or to `large_string` or `large_binary`."""
        import pyarrow

        offsets, values = self.to_numpy()
        if self._text is None:
            return pyarrow.LargeListArray.from_arrays(offsets, _arrow_values(pyarrow, values))
        kind = pyarrow.large_string() if self._text is str else pyarrow.large_binary()
        buffers = [None, pyarrow.py_buffer(offsets), pyarrow.py_buffer(values)]
        array = pyarrow.Array.from_buffers(kind, self._rows, buffers)
        # Text that is not UTF-8 raises a ValueError here.
        array.validate(full=True)
        return array

    def to_torch(self) -> Any:
        """A nested tensor with the layout `torch.jagged`, without a copy."""
        import torch

        values, offsets = torch.from_dlpack(self.values), torch.from_dlpack(self.offsets)
        return torch.nested.nested_tensor_from_jagged(values, offsets)

    def __reduce__(self) -> NoReturn:
        raise TypeError("a column cannot be copied or pickled: use to_numpy or to_arrow")

    def __repr__(self) -> str:
        kind = self._text.__name__ if self._text else self._element
        place = "the CPU" if self._device == DEVICE_CPU else f"GPU {self._device}"
        counts = f"{self._rows} rows, {self._handle.value_count} values"
        return f"<warpslab.Column of {kind}: {counts}, on {place}>"


def _arrow_values(pyarrow: Any, values: npt.NDArray[Any]) -> Any:
    if values.ndim > 1:
        inner = _arrow_values(pyarrow, values.reshape(-1, *values.shape[2:]))
        return pyarrow.FixedSizeListArray.from_arrays(inner, values.shape[1])
    if names := values.dtype.names:
        fields = [_arrow_values(pyarrow, np.ascontiguousarray(values[name])) for name in names]
        return pyarrow.StructArray.from_arrays(fields, names)
    return pyarrow.array(values)
