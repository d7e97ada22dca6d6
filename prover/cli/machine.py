"""This machine as `groth16 info` shows it: its devices, and what is not installed."""

import platform
import tempfile
from collections.abc import Iterator
from contextlib import suppress
from importlib import metadata

from field.device import Device, DeviceError, get_device
from field.device.card import Card
from field.device.compiling.cache import cache_folders
from field.device.selection import gpu_count
from prover.description import Description
from prover.extras import EXTRAS, first_missing, how_to_install
from prover.files.source import printable
from prover.memory.budget import chosen_card, format_size


def describe_machine(card: str | None = None) -> Description:
    title = "numba-groth16"
    with suppress(metadata.PackageNotFoundError):  # A checkout runs without being installed.
        title += f" {metadata.version(title)}"
    title += f", with Python {platform.python_version()}, Numba {metadata.version('numba')}"
    title += f" and NumPy {metadata.version('numpy')}"
    facts = {"cpu": _device(get_device("cpu")), **dict(_gpus()), "kernel cache": _cache()}
    if named := chosen_card(card):
        facts[named.name] = _figures(named)
    for extra in EXTRAS:
        facts[f"extra {extra}"] = f"missing: {how_to_install(extra)}" if first_missing(extra) else "installed"
    return Description(title, facts)


def _device(device: Device) -> str:
    free, total = device.memory()
    text = f"{device.description}; {format_size(free)} free of {format_size(total)}"
    return f"{text}; {_figures(device.card)}" if device.card else text


def _figures(card: Card) -> str:
    return (
        f"{card.processors} multiprocessors at {card.clock_ghz:.3g} GHz, {format_size(card.memory_bytes)} at "
        f"{card.memory_gb_per_second:.0f} GB/s, and a bus of {card.bus_gb_per_second:.3g} GB/s"
    )


def _gpus() -> Iterator[tuple[str, str]]:
    try:
        names = [f"cuda:{index}" for index in range(gpu_count())]
    except DeviceError:
        names = []
    for name in names or ["cuda"]:
        try:
            yield name, _device(get_device(name))
        except DeviceError as error:
            yield name, f"not usable: {error}"


def _cache() -> str:
    for folder in cache_folders():
        with suppress(OSError):  # Only a try tells: permissions say yes to root, whatever the file system.
            folder.mkdir(parents=True, exist_ok=True)
            tempfile.TemporaryFile(dir=folder).close()
            return printable(folder)
    return "none can be written, so every run compiles: set GROTH16_CACHE_DIR to a writable folder"
