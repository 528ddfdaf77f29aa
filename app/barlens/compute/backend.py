"""What every primitive is handed: a device pool or none, and the rule for when to use it."""

import pyopencl as cl

from barlens.compute.devices import DeviceAddress, DeviceChoice, prepare_environment
from barlens.compute.pool import DevicePool, Family, PoolStatus, device_errors
from barlens.errors import UnavailableError
from barlens.settings import Backend

# A launch with its buffers costs about this much, however little it does.
_LAUNCH_SECONDS = 150e-6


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

    def device_for(self, numpy_seconds: float, largest_bytes: int = 0) -> DevicePool | None:
        """The pool, or None to use NumPy, given a guess at NumPy's time for one launch's work.

        Work whose largest buffer cannot fit on the device also stays on the host.
        """
        if self.pool is None or largest_bytes > self.pool.max_buffer_bytes:
            return None
        return self.pool if self.backend == "opencl" or numpy_seconds > _LAUNCH_SECONDS else None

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
    pool = DevicePool(_open_device(choice.device), slots, family)
    return Compute(backend, pool, choice.device.name)


def _open_device(address: DeviceAddress) -> cl.Device:
    prepare_environment()
    numbers = address.platform_number, address.device_number
    with device_errors():
        for platform in cl.get_platforms()[numbers[0] :][:1]:
            for device in platform.get_devices()[numbers[1] :][:1]:
                if DeviceAddress.of(device, *numbers) == address:
                    return device
    raise UnavailableError("no_device", f"{address} is no longer there. Restart the service.")
