"""Draws the manual's pictures: three from recordings, and one from the tables of performance.md."""

import re
from dataclasses import replace
from pathlib import Path

import matplotlib.pyplot as plt

from prover import Timeline, plot_stacked

DOCS = Path(__file__).parent
DESIGNS = {"pageable-serial": "Pageable memory, one step at a time", "pinned-overlapped": "Pinned memory, overlapped"}
PANELS = {"msm-g1": "G1 MSM", "msm-g2": "G2 MSM", "ntt": "NTT", "pipeline": "Ten proofs"}
LINES = {"peer": "o-C1", "numba-groth16 on an H200": "o-C0", "limit": ":k"}


def draw_timelines() -> None:
    folder = DOCS.parent / "notebooks" / "recordings"
    recordings = (replace(Timeline.load(folder / f"{name}.json"), title=title) for name, title in DESIGNS.items())
    plot_stacked(recordings).savefig(DOCS / "timelines.png", dpi=110)


def draw_recording(name: str, title: str) -> None:
    timeline = Timeline.load(DOCS.parent / "notebooks" / "recordings" / f"{name}.json")
    spans = [span for span in timeline.spans if span.name != "inputs"]  # each takes a millisecond, and a lane
    plot_stacked([replace(timeline, spans=spans, title=title)]).savefig(DOCS / f"{name}.png", dpi=110)


def draw_speeds() -> None:
    page = (DOCS / "performance.md").read_text()
    figure, axes = plt.subplots(1, len(PANELS), figsize=(12, 3.4), layout="constrained")
    for ax, (name, title) in zip(axes, PANELS.items(), strict=True):
        rows = re.findall(rf"^\| `{name}` \| 2\^(\d+) \| ([\d.]+)\*? \| (\S+) \| (\S+) \|", page, re.MULTILINE)
        sizes, ours, peer, limit = zip(*(map(float, row) for row in rows), strict=True)
        for times, (label, style) in zip((peer, ours, limit), LINES.items(), strict=True):
            ax.semilogy(sizes, times, style, label=label)
        ax.set(title=title, xlabel="log2 of the size", ylabel="seconds" if name == "pipeline" else "milliseconds")
        ax.set_xticks(sizes)
        ax.grid(alpha=0.3)
    figure.legend(*axes[0].get_legend_handles_labels(), loc="outside lower center", ncols=len(LINES), frameon=False)
    figure.savefig(DOCS / "speeds.png", dpi=110)


if __name__ == "__main__":
    draw_timelines()
    draw_recording("sector", "A 32 GiB PoRep sector")
    draw_recording("tree", "A tree of Poseidon hashes, from inputs to verified proofs")
    draw_speeds()
