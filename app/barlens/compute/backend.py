"""What every primitive is handed: a device pool or none, and the rule for when to use it."""

import logging
from collections.abc import Callable
from typing import TypeVar

import pyopencl as cl

from barlens.compute.devices import DeviceAddress, DeviceChoice, prepare_environment
from barlens.compute.pool import MOST_ITEM_WORK, DevicePool, Family, PoolStatus, device_errors
from barlens.errors import UnavailableError
from barlens.settings import Backend

log = logging.getLogger(__name__)

Result = TypeVar("Result")

# A launch with its buffers costs about this much, however little it does.
_LAUNCH_SECONDS = 150e-6
_DEVICE_CODES = ("device_error", "no_device")


class Compute:
    """Thread-safe. `backend` is "numpy" whenever there is no device."""

    def __init__(
        self,
        backend: Backend = "numpy",
        pool: DevicePool | None = None,
        device_name: str | None = None,
    ) -> None:
        self.backend = backend
        self.pool = pool
        self.device_name = device_name
        self.fault: str | None = None
        """Why the device was given up, if it was."""

    def device_for(
        self, numpy_seconds: float, largest_bytes: int = 0, item_work: int = 0
    ) -> DevicePool | None:
        """The pool, or None to use NumPy, given a guess at NumPy's time for one launch's work.

        Work also stays on the host if its largest buffer cannot fit on the device, or if a GPU
        could be reset before one work-item had finished.
        """
        pool = self.pool
        if pool is None or largest_bytes > pool.max_buffer_bytes:
            return None
        if pool.family == "gpu" and item_work > MOST_ITEM_WORK:
            return None
        return pool if self.backend == "opencl" or numpy_seconds > _LAUNCH_SECONDS else None

    def with_fallback(self, work: Callable[[], Result]) -> Result:
        """Under `auto`, a device that fails is given up, and `work` starts again on NumPy."""
        may_fall_back = self.backend == "auto"
        try:
            return work()
        except UnavailableError as error:
            if not may_fall_back or error.code not in _DEVICE_CODES:
                raise
            self._give_up(error)
        return work()

    def _give_up(self, error: UnavailableError) -> None:
        """Launches that other threads have begun keep the pool alive until they end."""
        if self.backend != "numpy":
            name, self.backend, self.pool, self.device_name = self.device_name, "numpy", None, None
            cause = error.__cause__ or error
            self.fault = f"{name} failed, so NumPy is used until a restart: {cause}"
            log.warning("%s", self.fault)

    def pool_status(self) -> PoolStatus | None:
        return self.pool.status() if self.pool else None

    def close(self) -> None:
        if self.pool:
            self.pool.close()


def open_compute(
    choice: DeviceChoice, backend: Backend, slots: int, family: Family | None = None
) -> Compute:
    """After this the process must not fork. `family` overrides the device's own tile sizes."""
    if choice.device is None or backend == "numpy":
        return Compute()
    address, compute = choice.device, Compute(backend, None, choice.device.name)

    def open_pool() -> None:
        if compute.backend != "numpy":
            compute.pool = DevicePool(_open_device(address), slots, family)

    compute.with_fallback(open_pool)
    return compute


def _open_device(address: DeviceAddress) -> cl.Device:
    prepare_environment()
    numbers = address.platform_number, address.device_number
    with device_errors():
        for platform in cl.get_platforms()[numbers[0] :][:1]:
            for device in platform.get_devices()[numbers[1] :][:1]:
                if DeviceAddress.of(device, *numbers) == address:
                    return device
    raise UnavailableError("no_device", f"{address} is no longer there. Restart the service.")
