"""One plan's scratch memory, and the launches that fill and reduce its buckets."""

import itertools
from typing import NamedTuple

from field.device.base import DeviceArray, Stream
from field.device.kernel import KernelFamily
from field.integers import ceil_div, round_up
from msm import accumulate, digits, pairs, reduce, sort, teams
from msm.plan import Plan


class _List(NamedTuple):
    entries: DeviceArray
    buckets: DeviceArray


class Buckets:
    def __init__(self, stream: Stream, plan: Plan, scratch: DeviceArray) -> None:
        self._stream = stream
        self._plan = plan
        self._field = plan.group.field
        self._arrays = arrays = {name: scratch[place].view(kind) for name, (kind, place) in plan.layout.items()}
        self._buckets = arrays["buckets"]
        self._spills = arrays["spills"], arrays["spill_buckets"]
        self._sorted = _List(arrays["entries"], arrays["run_buckets"])
        self._total, self._padded_total = arrays["totals"][:1], arrays["totals"][1:]

    def clear(self, rows: int) -> None:
        self._stream.fill(self._buckets[: rows * self._plan.row_buckets])

    def add_ones(self, bucket: DeviceArray, points: DeviceArray, members: DeviceArray) -> None:
        """Adds the listed points into one bucket, with no sort."""
        rounds = self._plan.pair_rounds
        for first in range(0, len(members), self._plan.slice):
            count = min(self._plan.slice, len(members) - first)
            padded = round_up(count, 1 << rounds)
            arguments = self._sorted.entries[:padded], self._padded_total, members[first:], count, padded
            self._stream.launch_over(digits.list_ones, padded, *arguments)
            self._stream.fill(self._sorted.buckets[: padded >> rounds])
            self._add_sorted(bucket, points, padded)

    def add_digits(
        self,
        points: DeviceArray,
        scalars: DeviceArray,
        vector_stride: int,
        wires: DeviceArray | None,
        members: DeviceArray | None,
        swept: range,
    ) -> None:
        """Adds at most one piece of points, all or only `members`, into the buckets of the rows being swept."""
        plan, count = self._plan, len(points if members is None else members)
        unused, windows = self._total, plan.windows
        # The levels take turns between two lists, and must end in the one that has room for padding.
        unsorted = _List(self._arrays["unsorted_entries"], self._arrays["unsorted_buckets"])
        lists = [unsorted if level % 2 else self._sorted for level in range(len(plan.sort_shifts), -1, -1)]
        for first_row in range(swept.start, swept.stop, plan.sorted_rows):
            rows = min(plan.sorted_rows, swept.stop - first_row)
            self._stream.launch_over(
                digits.list_digits[scalars.kind],
                count,
                *(lists[0].buckets[: rows * count], scalars, vector_stride, wires or unused, wires is not None),
                *(members or unused, members is not None, count, plan.window_bits),
                *(*divmod(first_row, windows), rows, windows, plan.part_bits, plan.parts.bit_length() - 1),
            )
            for level, (source, target) in enumerate(itertools.pairwise(lists)):
                self._sort_level(level, target, source.entries if level else members, source.buckets, count, rows)
            buckets = self._buckets[(first_row - swept.start) * plan.row_buckets :]
            self._add_sorted(buckets, points, plan.padded(count, rows))

    def _sort_level(
        self, level: int, target: _List, entries: DeviceArray | None, buckets: DeviceArray, count: int, rows: int
    ) -> None:
        stream, plan, tile_sums = self._stream, self._plan, self._arrays["tile_sums"]
        sorted_shift, shift = [plan.window_bits - 1, *plan.sort_shifts][level : level + 2]
        counts = self._arrays["counts"][: rows * plan.row_buckets >> shift]
        tiles, scan_tiles = rows * ceil_div(count, sort.TILE), ceil_div(len(counts), sort.SCAN_TILE)
        rounds = 0 if shift else plan.pair_rounds
        source = buckets, self._total, 0 if level else count, shift, sorted_shift
        stream.fill(counts)
        stream.launch(sort.count_keys, tiles, counts, *source)
        stream.launch(sort.sum_counts, scan_tiles, tile_sums, counts, len(counts), 1 << rounds)
        stream.launch(sort.scan_tile_sums, 1, tile_sums, scan_tiles, self._total if shift else self._padded_total)
        stream.launch(sort.place_keys, scan_tiles, counts, tile_sums, len(counts), 1 << rounds, target.entries)
        stream.launch(sort.scatter_keys, tiles, *target, rounds, counts, entries or buckets, bool(entries), *source)

    def _add_sorted(self, buckets: DeviceArray, points: DeviceArray, most: int) -> None:
        stream, plan, field = self._stream, self._plan, self._field
        summands, rounds = points, plan.pair_rounds
        for skipped in range(0, most, plan.slice):
            limit = min(plan.slice, most - skipped)
            entries, run_buckets = self._sorted.entries[skipped:], self._sorted.buckets[skipped >> rounds :]
            extent = self._padded_total, skipped, limit, rounds, plan.lane_bits
            if rounds:
                summands, (blocks, ramp) = self._arrays["slots"], plan.pair_launch(limit)
                arrays = summands, summands.view(field), points, entries
                stream.launch(pairs.add_runs[field], blocks, *arrays, *extent, blocks, ramp)
            segments = plan.segments(limit >> rounds)
            arguments = buckets, *self._spills, summands, entries, run_buckets, *extent, segments
            stream.launch_over(accumulate.accumulate[field], segments, *arguments)
            self._add_spills(buckets, segments)

    def _add_spills(self, buckets: DeviceArray, count: int) -> None:
        field, (spills, spill_buckets) = self._field, self._spills
        arrays, level, depth = (buckets.view(field), spills.view(field), spill_buckets), 0, (count - 1).bit_length()
        while level < depth:
            additions = ceil_div(count, 2 << level)
            # Most teams rest in a subtree's upper levels, which is free only while there are processors to spare.
            is_wide = additions > teams.TEAMS * self._stream.device.processors
            levels = 1 if is_wide else min(accumulate.SPILL_LEVELS, depth - level)
            self._launch_teams(accumulate.accumulate_spills, additions, *arrays, count, level, levels)
            level += levels

    def _launch_teams(self, kernel: KernelFamily, count: int, *arguments: DeviceArray | int) -> None:
        self._stream.launch(kernel[self._field], ceil_div(count, teams.TEAMS), *arguments)

    def reduce(self, sums: DeviceArray, rows: int) -> None:
        """Adds each row's partial sums to `sums`, which the caller has cleared."""
        bits, row_sums, buckets = self._plan.window_bits, self._plan.row_sums, self._buckets.view(self._field)
        for level in range(bits - 1):
            merges = rows << bits - 2 - level
            self._launch_teams(reduce.merge_runs, merges * (level + 1), buckets, merges, level)
        count = rows * row_sums
        self._launch_teams(reduce.collect_sums, count, sums[:count].view(self._field), buckets, rows, bits, row_sums)
