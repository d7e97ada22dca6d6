"""The memory behind vectors, and how work on it is ordered.

Every operation has finished when it returns, so other libraries never need to wait for us. We wait for them: once
memory is shared, all work on its GPU ends before we touch it or let go of it.
"""

import contextlib
import os
import threading
import weakref
from collections.abc import Callable, Iterator

from field.device.base import Device, DeviceArray, DeviceError, HostArray, Stream
from field.device.cuda import CudaDevice
from field.device.kernel import Kernel
from field.device.kinds import Kind
from field.device.workspace import workspace

_of_thread = threading.local()

OBSERVERS: list[Callable[[Stream], contextlib.AbstractContextManager[Stream]]] = []
"""While work is being recorded, the last one wraps the stream of each operation."""


class Storage:
    """The owner of a vector's memory, which its views have in common."""

    def __init__(self, device: Device, memory: object) -> None:
        self.device = device
        self.memory = memory
        self.shared = False

    def share(self) -> None:
        if not self.shared:
            self.shared = True
            weakref.finalize(self, _let_go, self.device, self.memory).atexit = False


def _let_go(device: Device, memory: object) -> None:
    """`memory` lives until this returns."""
    with contextlib.suppress(DeviceError):  # a poisoned context runs nothing more
        wait_for_others(device)


def stored(array: DeviceArray) -> DeviceArray:
    """The same array, owned by a `Storage`."""
    if isinstance(array.owner, Storage):
        return array
    return DeviceArray(array.device, array.kind, len(array), array.address, Storage(array.device, array.owner))


def wait_for_others(device: Device) -> None:
    """Waits for every stream, since we cannot know on which one CuPy or Numba was last asked to work."""
    if isinstance(device, CudaDevice):
        device.blocking.cuCtxSynchronize()


@contextlib.contextmanager
def working_on(device: Device, *arrays: DeviceArray) -> Iterator[Stream]:
    """This thread's stream, once others have finished with the arrays. Waits for its work at the end."""
    if any(isinstance(array.owner, Storage) and array.owner.shared for array in arrays):
        wait_for_others(device)
    streams = vars(_of_thread)
    key = f"{os.getpid()} {id(device)}"  # a CPU stream's thread does not survive a fork
    if key not in streams:
        streams[key] = device.stream("vectors")
    try:
        if observers := OBSERVERS[-1:]:
            with observers[0](streams[key]) as observed:
                yield observed
        else:
            yield streams[key]
    finally:
        try:
            streams[key].synchronize()
        except DeviceError:
            del streams[key]  # its failure would stick
            raise


def run(kernel: Kernel, count: int, *arguments: DeviceArray | int) -> None:
    """Runs a kernel with a thread for each of `count` items."""
    arrays = [argument for argument in arguments if isinstance(argument, DeviceArray)]
    with working_on(arrays[0].device, *arrays) as stream:
        stream.launch_over(kernel, count, *arguments)


def upload(device: Device, kind: Kind, host: HostArray) -> DeviceArray:
    with working_on(device) as stream:
        return workspace.with_room(lambda: stream.to_device(kind, host))


def download(array: DeviceArray) -> HostArray:
    with working_on(array.device, array) as stream:
        return stream.to_host(array)


def allocate(device: Device, kind: Kind, length: int) -> DeviceArray:
    return workspace.with_room(lambda: device.empty(kind, length))


def empty_like(array: DeviceArray, length: int | None = None) -> DeviceArray:
    return allocate(array.device, array.kind, len(array) if length is None else length)


def copy_into(destination: DeviceArray, source: DeviceArray) -> DeviceArray:
    with working_on(source.device, destination, source) as stream:
        stream.copy(destination, source)
    return destination


def copy_of(array: DeviceArray) -> DeviceArray:
    return copy_into(empty_like(array), array)
