"""What both devices offer: arrays, streams and events."""

import abc
import functools
from collections.abc import Callable, Iterable
from contextlib import AbstractContextManager, nullcontext
from typing import Any, NamedTuple, NoReturn

import numpy as np
from numba import types
from numpy.typing import NDArray

from field.device.card import Card
from field.device.kernel import Kernel
from field.device.kinds import Kind, size_of
from field.device.order import NO_CAUSES, Causes, Order
from field.integers import ceil_div

HostArray = NDArray[Any]


class DeviceError(RuntimeError):
    """A device cannot be used, or a call to it failed."""


class OutOfMemoryError(DeviceError):
    """The device, or pinned host memory, has no room for an allocation."""


class PinningError(OutOfMemoryError):
    """The system will pin no more host memory. WSL allows far less than is free."""


class DeviceArray:
    """A contiguous run of elements in a device's memory. Slices and views share that memory, and keep it alive."""

    __slots__ = ("address", "device", "item_bytes", "kind", "length", "owner")

    def __init__(
        self, device: "Device", kind: Kind, length: int, address: int, owner: object, item_bytes: int = 0
    ) -> None:
        self.device, self.kind, self.length, self.address, self.owner = device, kind, length, address, owner
        self.item_bytes = item_bytes or size_of(kind)  # slices pass it on, since a Numba type is slow to hash

    def __len__(self) -> int:
        return self.length

    def __repr__(self) -> str:
        return f"<{self.length} of {self.kind} on {self.device.name}>"

    @property
    def nbytes(self) -> int:
        return self.length * self.item_bytes

    def __getitem__(self, part: slice) -> "DeviceArray":
        start, stop = part.start or 0, self.length if part.stop is None else part.stop
        # Unlike Python's slices this never clips: a short buffer would let a kernel run past its end.
        if part.step is not None or not 0 <= start <= stop <= self.length:
            raise IndexError(f"{start}:{stop} is not a contiguous part of {self!r}")
        address = self.address + start * self.item_bytes
        return DeviceArray(self.device, self.kind, stop - start, address, self.owner, self.item_bytes)

    def view(self, kind: Kind) -> "DeviceArray":
        """The same bytes as another kind, as many whole elements as fit."""
        item_bytes = size_of(kind)
        return DeviceArray(self.device, kind, self.nbytes // item_bytes, self.address, self.owner, item_bytes)


@functools.cache
def host_dtype(kind: Kind) -> np.dtype[Any]:
    return np.dtype(kind.name if isinstance(kind, types.Integer) else np.uint64)


def host_layout(kind: Kind, length: int) -> tuple[tuple[int, ...], np.dtype[Any]]:
    """The shape and dtype of a NumPy array of this kind. Anything but an integer is a row of uint64 limbs."""
    return (length,) if isinstance(kind, types.Integer) else (length, size_of(kind) // 8), host_dtype(kind)


def check_transfer(array: DeviceArray, host: HostArray) -> None:
    # CUDA would send a strided array through a pageable copy, silently.
    if not host.flags.c_contiguous or host.nbytes != array.nbytes:
        raise ValueError(f"a transfer with {array!r} needs a contiguous host array of {array.nbytes} bytes")


class Event(abc.ABC):
    """A point in a stream's work."""

    causes: Causes = NO_CAUSES

    @abc.abstractmethod
    def synchronize(self) -> None: ...

    @abc.abstractmethod
    def seconds_since(self, earlier: "Event") -> float:
        """The time between two events that have both happened."""


class Stream(abc.ABC):
    """A queue of device work, run in order. Calls return at once; the caller keeps host arrays alive meanwhile."""

    def __init__(self, device: "Device", name: str) -> None:
        self.device = device
        self.name = name
        self.order = Order()

    @abc.abstractmethod
    def launch(self, kernel: Kernel, blocks: int, *arguments: DeviceArray | int) -> None: ...

    @abc.abstractmethod
    def upload(self, destination: DeviceArray, source: HostArray, pinned: bool = False) -> None:
        """Unless the source is `pinned`, this may block until it has been read."""

    @abc.abstractmethod
    def download(self, destination: HostArray, source: DeviceArray, pinned: bool = False) -> None: ...

    @abc.abstractmethod
    def copy(self, destination: DeviceArray, source: DeviceArray) -> None: ...

    @abc.abstractmethod
    def fill(self, array: DeviceArray, byte: int = 0) -> None: ...

    @abc.abstractmethod
    def record(self) -> Event: ...

    @abc.abstractmethod
    def wait(self, event: Event) -> None:
        """Holds back this stream's later work, not the caller, until the event."""

    def synchronize(self) -> None:
        self.record().synchronize()

    def replayer(self, recording: "Recording") -> Callable[[], None]:
        """A function that enqueues the recorded steps on this stream, as often as it is called."""

        def replay() -> None:
            for step in recording.steps:
                if isinstance(step, Launch):
                    self.launch(step.kernel, step.blocks, *step.arguments)
                else:
                    self.fill(*step)

        return replay

    def launch_over(self, kernel: Kernel, count: int, *arguments: DeviceArray | int) -> None:
        """Launches enough blocks to give a thread to each of `count` items."""
        self.launch(kernel, ceil_div(count, kernel.threads), *arguments)

    def to_device(self, kind: Kind, source: HostArray) -> DeviceArray:
        """A new array with the bytes of `source`. Waits for the copy."""
        source = np.ascontiguousarray(source)
        array = self.device.empty(kind, source.nbytes // size_of(kind))
        self.upload(array, source)
        self.synchronize()
        return array

    def to_host(self, array: DeviceArray) -> HostArray:
        """A NumPy copy of the array, once this stream's earlier work is done."""
        host = np.empty(*host_layout(array.kind, len(array)))
        self.download(host, array)
        self.synchronize()
        return host


class Launch(NamedTuple):
    kernel: Kernel
    blocks: int
    arguments: tuple[DeviceArray | int, ...]


class Fill(NamedTuple):
    array: DeviceArray
    byte: int


class Recording(Stream):
    """Lists launches and fills for `Stream.replayer`, and runs nothing. It takes no other kind of work."""

    def __init__(self, device: "Device") -> None:
        super().__init__(device, "recording")
        self.steps: list[Launch | Fill] = []

    def launch(self, kernel: Kernel, blocks: int, *arguments: DeviceArray | int) -> None:
        if blocks:
            self.steps.append(Launch(kernel, blocks, arguments))

    def fill(self, array: DeviceArray, byte: int = 0) -> None:
        if array.nbytes:
            self.steps.append(Fill(array, byte))

    def _refuse(self, *arguments: Any, **options: Any) -> NoReturn:
        raise TypeError("a recording holds only launches and fills")

    upload = download = copy = record = wait = _refuse


class Device(abc.ABC):
    name: str
    """As a user would choose it: "cpu" or "cuda:0"."""
    description: str
    is_gpu: bool
    is_integrated = False
    """A GPU whose memory is the host's."""
    processors: int
    """Cores, or multiprocessors: how many blocks run side by side, at the least."""
    card: Card | None = None
    """A GPU's own figures."""

    def __repr__(self) -> str:
        return f"{self.name} ({self.description})"

    @abc.abstractmethod
    def empty(self, kind: Kind, length: int) -> DeviceArray:
        """Uninitialised memory, freed when its last view is dropped."""

    @abc.abstractmethod
    def pinned(self, kind: Kind, length: int) -> HostArray:
        """Uninitialised host memory that the device can read and write while it computes."""

    def registered(self, array: HostArray) -> AbstractContextManager[None]:
        """Pins an ordinary array for a while."""
        return nullcontext()

    @abc.abstractmethod
    def stream(self, name: str = "main", urgent: bool = False) -> Stream:
        """A new stream. The blocks of an urgent one go first."""

    @abc.abstractmethod
    def memory(self) -> tuple[int, int]:
        """Free and total bytes."""

    def compiling(self, kernels: Iterable[Kernel], on_host: Iterable[Kernel] = ()) -> AbstractContextManager[None]:
        """Lets other processes compile kernels for `prepare`, and others for the host, while the block runs."""
        return nullcontext()

    @abc.abstractmethod
    def prepare(self, kernels: Iterable[Kernel]) -> None:
        """Compiles or loads kernels now, rather than at their first launch."""

    def release_dropped(self) -> None:  # noqa: B027 (on the CPU, NumPy frees at once)
        """Returns the memory of dropped pinned arrays to the system, which is otherwise done in batches."""
