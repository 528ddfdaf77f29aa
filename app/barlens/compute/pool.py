"""One OpenCL context that many threads share, and the programs that it builds."""

import threading
import time
import warnings
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from queue import LifoQueue
from typing import Any, Literal, NamedTuple, TypeAlias, TypeVar

import numpy as np
import pyopencl as cl
from numpy.typing import NDArray

from barlens import resource_folder
from barlens.errors import UnavailableError
from barlens.metrics import KERNEL_LAUNCHES, POOL_WAIT_SECONDS
from barlens.schema import Schema

Buffer: TypeAlias = cl.Buffer
Value = TypeVar("Value", bound=np.generic)

GPU_GROUP = 64

# A GPU that drives a display is reset if a launch takes 2 s. These take under half a second at
# 20 billion operations a second in all, and 70 million for a work-item.
_MOST_LAUNCH_WORK = 1 << 33
MOST_ITEM_WORK = 1 << 25

Family = Literal["avx512", "simd", "gpu"]
"""CPUs with 32 registers of 16 floats; other CPUs (AVX2, NEON); and everything else."""


@dataclass(frozen=True, eq=False)
class Program:
    """`kernels/{name}.cl`. Make one as a module constant, and list it in `self_test`.

    `tiles` become defines. Sizes of the data are kernel arguments, so that one build serves
    every shape. `headers` are other files in `kernels/`, put in front of this one.
    """

    name: str
    tiles: Mapping[Family, Mapping[str, int]] = field(default_factory=dict)
    headers: tuple[str, ...] = ()

    def source(self, family: Family) -> str:
        folder = resource_folder("kernels")
        defines = [f"#define {name} {size}" for name, size in self.tiles.get(family, {}).items()]
        files = [(folder / f"{name}.cl").read_text("utf-8") for name in (*self.headers, self.name)]
        return "\n".join(defines + files)


@dataclass(frozen=True)
class Output:
    """A contiguous array that a kernel may read and write. It is up to date after the launch."""

    array: NDArray[Any]


Argument: TypeAlias = Buffer | Output | NDArray[Any] | np.generic | int | float | None


class Launch(NamedTuple):
    kernel: str
    items: int
    """Work-items, which are rounded up to whole groups: the kernel must check its id."""
    item_work: int
    """A bound on one item's multiply-adds, or the like."""
    arguments: Sequence[Argument]
    """A bare array is a read-only input, an int an `int`, a float a `float`, and None is null."""


class PoolStatus(Schema):
    slots: int
    busy: int


@dataclass
class _Slot:
    """A kernel object holds its arguments, so two threads must never share one."""

    queue: cl.CommandQueue
    kernels: dict[tuple[Any, ...], cl.Kernel] = field(default_factory=dict)

    def kernel(self, built: cl.Program, name: str, values: Sequence[Any]) -> cl.Kernel:
        key = (id(built), name, *map(type, values))
        if key not in self.kernels:
            kernel = cl.Kernel(built, name)
            # Otherwise pyopencl finds each scalar's type by trial, which outlasts a small launch.
            kernel.set_scalar_arg_dtypes([_scalar_type(value) for value in values])
            self.kernels[key] = kernel
        return self.kernels[key]


class DevicePool:
    """The context, built programs and buffers are shared. Each launch borrows a slot.

    Every method returns once the device has finished, and raises UnavailableError if it failed.
    """

    def __init__(self, device: cl.Device, slots: int, family: Family | None = None) -> None:
        self.family = family or _family_of(device)
        self.compute_units: int = device.max_compute_units
        self.max_buffer_bytes: int = device.max_mem_alloc_size
        self.has_doubles = "cl_khr_fp64" in device.extensions.split()
        self.group: int = min(GPU_GROUP, device.max_work_group_size) if self.family == "gpu" else 1
        """The work-items in a work-group."""
        self._slots = slots
        self._programs: dict[Program, cl.Program] = {}
        self._building = threading.Lock()
        # A CPU works on the caller's arrays where they lie.
        in_place = _family_of(device) != "gpu" and self.family != "gpu"
        self._placement = cl.mem_flags.USE_HOST_PTR if in_place else cl.mem_flags.COPY_HOST_PTR
        # The slot used last has its kernel objects made already.
        self._free: LifoQueue[_Slot] = LifoQueue()
        with device_errors():
            self._context = cl.Context([device])
            for _ in range(slots):
                self._free.put(_Slot(cl.CommandQueue(self._context)))

    def status(self) -> PoolStatus:
        return PoolStatus(slots=self._slots, busy=self._slots - self._free.qsize())

    def tiles(self, program: Program) -> Mapping[str, int]:
        return program.tiles[self.family]

    def upload(self, array: NDArray[Any]) -> Buffer:
        """A read-only buffer, for several launches. Do not change the array while it lives."""
        return self._buffer(np.ascontiguousarray(array), cl.mem_flags.READ_ONLY)

    def allocate(self, size_bytes: int) -> Buffer:
        """Uninitialised memory that stays on the device."""
        with device_errors():
            return cl.Buffer(self._context, cl.mem_flags.READ_WRITE, max(1, size_bytes))

    def copy(self, array: NDArray[Any]) -> Buffer:
        """Memory that stays on the device, and starts with a contiguous array's values."""
        flags = cl.mem_flags.READ_WRITE | cl.mem_flags.COPY_HOST_PTR
        with device_errors():
            return cl.Buffer(self._context, flags, hostbuf=array)

    def read(self, buffer: Buffer, array: NDArray[Value]) -> NDArray[Value]:
        """Fills a contiguous array from the start of the buffer."""
        with self._slot() as slot:
            cl.enqueue_copy(slot.queue, array, buffer)
        return array

    def launch(
        self, program: Program, kernel: str, items: int, *arguments: Argument, item_work: int
    ) -> None:
        self.launch_each(program, [Launch(kernel, items, item_work, arguments)])

    def launch_each(self, program: Program, launches: Iterable[Launch]) -> None:
        """In order. The device works on one while the next is being prepared."""
        with device_errors():
            built = self._built(program)
        events: list[cl.Event] = []
        # A buffer must outlive its launch, because it keeps its array alive.
        held: list[Any] = []
        with self._slot() as slot:
            for launch in launches:
                held.append(values := [self._kernel_value(value) for value in launch.arguments])
                kernel = slot.kernel(built, launch.kernel, values)
                for first, items in self._slices(launch):
                    grid = (items,), (self.group,)
                    events.append(kernel(slot.queue, *grid, *values, global_offset=(first,)))
                    KERNEL_LAUNCHES.labels(launch.kernel).inc()
                for output, buffer in zip(launch.arguments, values, strict=True):
                    if isinstance(output, Output) and output.array.size:
                        copy = cl.enqueue_copy(slot.queue, output.array, buffer, is_blocking=False)
                        events.append(copy)
            if events:
                cl.wait_for_events(events)

    def compile(self, program: Program) -> None:
        """Does now the work that the first launch of each of the program's kernels would do."""
        with device_errors():
            # PoCL makes machine code only for a launch, or when it is asked for the binaries.
            self._built(program).get_info(cl.program_info.BINARY_SIZES)

    def close(self) -> None:
        """Waits for running launches, then frees the kernels and programs."""
        slots = [self._free.get() for _ in range(self._slots)]
        self._programs.clear()
        for slot in slots:
            slot.kernels.clear()
            self._free.put(slot)

    @contextmanager
    def _slot(self) -> Iterator[_Slot]:
        asked_at = time.perf_counter()
        slot = self._free.get()
        try:
            POOL_WAIT_SECONDS.observe(time.perf_counter() - asked_at)
            with device_errors():
                try:
                    yield slot
                except cl.Error:
                    # A failed command can spoil its queue for those that follow.
                    failed, slot = slot, _Slot(cl.CommandQueue(self._context))
                    failed.queue.finish()
                    raise
                except BaseException:
                    # Launches that are under way still use the caller's arrays.
                    slot.queue.finish()
                    raise
        finally:
            self._free.put(slot)

    def _built(self, program: Program) -> cl.Program:
        if program not in self._programs:
            with self._building, warnings.catch_warnings():
                warnings.simplefilter("ignore", cl.CompilerWarning)
                if program not in self._programs:
                    source = program.source(self.family)
                    self._programs[program] = cl.Program(self._context, source).build(["-w"])
        return self._programs[program]

    def _slices(self, launch: Launch) -> Iterator[tuple[int, int]]:
        """The first item and the size of each piece of the grid, in whole groups."""
        total = launch.items + -launch.items % self.group
        step = max(1, total)
        if self.family == "gpu":
            step = max(1, _MOST_LAUNCH_WORK // max(1, launch.item_work * self.group)) * self.group
        return ((first, min(step, total - first)) for first in range(0, total, step))

    def _kernel_value(self, argument: Argument) -> Any:
        if isinstance(argument, Output):
            return self._buffer(argument.array, cl.mem_flags.READ_WRITE)
        return self.upload(argument) if isinstance(argument, np.ndarray) else argument

    def _buffer(self, array: NDArray[Any], access: int) -> Buffer:
        if not array.size:  # OpenCL has no empty buffers.
            return self.allocate(1)
        with device_errors():
            return cl.Buffer(self._context, access | self._placement, hostbuf=array)


@contextmanager
def device_errors() -> Iterator[None]:
    try:
        yield
    except cl.Error as error:
        detail = f"The OpenCL device failed: {error}. Try again, or set BARLENS_BACKEND=numpy."
        raise UnavailableError("device_error", detail) from error


def _scalar_type(value: Any) -> np.dtype[Any] | None:
    if isinstance(value, np.generic):
        return value.dtype
    if isinstance(value, int | float):
        return np.dtype(np.int32 if isinstance(value, int) else np.float32)
    return None


def _family_of(device: cl.Device) -> Family:
    # A simulator claims every type.
    if device.type & cl.device_type.GPU or not device.type & cl.device_type.CPU:
        return "gpu"
    return "avx512" if device.native_vector_width_float >= 16 else "simd"
