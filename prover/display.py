"""Tables for notebooks, lists for messages, and progress bars."""

import html
from collections.abc import Mapping, Sequence
from contextlib import nullcontext
from types import SimpleNamespace
from typing import Any


def html_table(title: str, rows: Mapping[str, str]) -> str:
    left = 'style="text-align: left; overflow-wrap: anywhere; white-space: pre-line"'
    body = "".join(
        f'<tr><th style="text-align: left">{html.escape(name)}</th><td {left}>{html.escape(text)}</td></tr>'
        for name, text in rows.items()
    )
    return f'<table><thead><tr><th colspan="2" {left}>{html.escape(title)}</th></tr></thead>{body}</table>'


def listed(items: Sequence[object], most: int = 10) -> str:
    return ", ".join(map(str, items[:most])) + f" and {len(items) - most:,} more" * (len(items) > most)


def bytes_bar(title: str, total: int, shown: bool) -> Any:
    return _bar(title, total, shown, unit="B", unit_scale=True)


def steps_bar(title: str, total: float, shown: bool) -> Any:
    return _bar(title, total, shown, bar_format="{l_bar}{bar}| {elapsed}<{remaining}", smoothing=0)


def _bar(title: str, total: float, shown: bool, **looks: Any) -> Any:
    """It appears only if the work takes a while, and leaves no line behind."""
    if not shown:  # even a disabled bar starts a thread
        return nullcontext(SimpleNamespace(update=lambda amount=1: None))
    from tqdm.auto import tqdm  # in a notebook without widgets, merely importing this warns

    return tqdm(total=total, desc=title, delay=0.5, leave=False, **looks)
