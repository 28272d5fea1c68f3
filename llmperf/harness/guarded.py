"""A device buffer between two guard zones, which show whether a kernel left it."""

import ctypes
import mmap
from contextlib import suppress
from typing import Any

import numpy as np
import pyopencl as cl
from numpy.typing import NDArray

from llmperf.arguments import Buffer, Parameter
from llmperf.harness.contents import fill

# A multiple of every device's alignment, and more than a row of most images.
GUARD_BYTES = 1 << 16
# A CPU device shares the worker's memory. Beyond the guards lies address space that faults when
# touched, wide enough for any 32-bit index into 4-byte elements.
_FENCE_BYTES = 1 << 34


def is_cpu(device: Any) -> bool:
    return bool(device.type & cl.device_type.CPU)


def _fenced(size_bytes: int) -> NDArray[np.uint8]:
    """Zeroed host memory with a fence on both sides, where the system allows one."""
    size_bytes = -(-size_bytes // mmap.PAGESIZE) * mmap.PAGESIZE
    with suppress(OSError):
        region = mmap.mmap(-1, size_bytes + 2 * _FENCE_BYTES, mmap.MAP_PRIVATE, prot=0)
        start = np.frombuffer(region, np.uint8).ctypes.data + _FENCE_BYTES
        protect = ctypes.CDLL(None).mprotect
        protect.argtypes = [ctypes.c_void_p, ctypes.c_size_t, ctypes.c_int]
        if protect(start, size_bytes, mmap.PROT_READ | mmap.PROT_WRITE) == 0:
            window: Any = (ctypes.c_uint8 * size_bytes).from_address(start)
            window.region = region  # unmapped when the last view of it goes
            return np.frombuffer(window, np.uint8)
    return np.frombuffer(mmap.mmap(-1, size_bytes, mmap.MAP_PRIVATE), np.uint8)


class GuardedBuffer:
    def __init__(
        self, queue: Any, parameter: Parameter, buffer: Buffer, seed: int, position: int
    ) -> None:
        self.name, self.size_bytes, self.is_read = parameter.name, buffer.size_bytes, buffer.read
        self._queue = queue
        # So that a stray copy from one buffer's guards to another's shows.
        self._shade = position % 8
        self.initial = np.zeros(self.size_bytes, np.uint8)
        self._pristine = None
        fill(self.initial, parameter, buffer, [seed, position])
        whole_bytes, flags = self.size_bytes + 2 * GUARD_BYTES, cl.mem_flags
        self._on_cpu = is_cpu(queue.device)
        if self._on_cpu:
            host = _fenced(whole_bytes)[:whole_bytes]
            self._whole = cl.Buffer(queue.context, flags.READ_WRITE | flags.USE_HOST_PTR, 0, host)
        else:
            self._whole = cl.Buffer(queue.context, flags.READ_WRITE, whole_bytes)
        self.memory = self._whole.get_sub_region(GUARD_BYTES, self.size_bytes)
        cl.enqueue_copy(queue, self.memory, self.initial)

    def set_guards(self, byte: int) -> None:
        zone = np.full(GUARD_BYTES, byte - self._shade, np.uint8)
        for offset in (0, GUARD_BYTES + self.size_bytes):
            cl.enqueue_copy(self._queue, self._whole, zone, dst_offset=offset)

    def trespass(self, byte: int) -> str:
        """Where the guards no longer hold `byte`; empty if they all do."""
        zone = np.empty(GUARD_BYTES, np.uint8)
        for offset in (GUARD_BYTES + self.size_bytes, 0):
            cl.enqueue_copy(self._queue, zone, self._whole, src_offset=offset)
            if len(changed := np.flatnonzero(zone != byte - self._shade)):
                if offset:
                    return f"up to {changed[-1] + 1} bytes past the end of '{self.name}'"
                return f"up to {GUARD_BYTES - changed[0]} bytes before the start of '{self.name}'"
        return ""

    def snapshot(self) -> NDArray[np.uint8]:
        contents = np.empty(self.size_bytes, np.uint8)
        cl.enqueue_copy(self._queue, contents, self.memory)
        return contents

    def differs(self, expected: NDArray[np.uint8] | None = None) -> bool:
        """From `expected`, or else from its first contents."""
        expected = self.initial if expected is None else expected
        view, _ = cl.enqueue_map_buffer(
            self._queue, self.memory, cl.map_flags.READ, 0, self.size_bytes, np.uint8
        )
        step = 1 << 18  # in pieces that fit the cache, and no further than the first difference
        pieces = (slice(start, start + step) for start in range(0, self.size_bytes, step))
        differs = any(not np.array_equal(view[piece], expected[piece]) for piece in pieces)
        view.base.release(self._queue).wait()
        return differs

    def restore(self) -> None:
        if self._on_cpu:
            cl.enqueue_copy(self._queue, self.memory, self.initial)
            return
        if self._pristine is None:  # kept on the device: the bus would take longer than the launch
            flags = cl.mem_flags.READ_ONLY | cl.mem_flags.COPY_HOST_PTR
            self._pristine = cl.Buffer(self._queue.context, flags, hostbuf=self.initial)
        cl.enqueue_copy(self._queue, self.memory, self._pristine).wait()
