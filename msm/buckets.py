"""One plan's scratch memory, and the launches that fill and reduce its buckets."""

from field.device.base import DeviceArray, Stream
from field.device.kernel import KernelFamily
from field.integers import ceil_div, round_up
from msm import accumulate, digits, pairs, reduce, sort, teams
from msm.plan import Plan


class Buckets:
    def __init__(self, stream: Stream, plan: Plan, scratch: DeviceArray) -> None:
        self._stream, self._plan, self._field = stream, plan, plan.group.field
        self._arrays = {name: scratch[place].view(kind) for name, (kind, place) in plan.layout.items()}
        self._spills = self._arrays["spills"], self._arrays["spill_buckets"]
        self._buckets, self._entries = self._arrays["buckets"], self._arrays["entries"]
        self._total, self._padded_total = self._arrays["totals"][:1], self._arrays["totals"][1:]

    def clear(self, rows: int) -> None:
        self._stream.fill(self._buckets[: rows * self._plan.row_buckets])

    def add_ones(self, bucket: DeviceArray, points: DeviceArray, members: DeviceArray) -> None:
        """Adds the listed points into one bucket, with no sort."""
        multiple = 1 << self._plan.pair_rounds
        for first in range(0, len(members), self._plan.slice):
            count = min(self._plan.slice, len(members) - first)
            padded = round_up(count, multiple)
            arguments = self._entries[:padded], self._padded_total, members[first:], count, padded
            self._stream.launch_over(digits.list_ones, padded, *arguments)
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
        for first_row in range(swept.start, swept.stop, plan.sorted_rows):
            rows = min(plan.sorted_rows, swept.stop - first_row)
            shifts = plan.sort_shifts
            # The levels take turns between two arrays, and must end in the one that has room for padding.
            source, target = self._entries, self._arrays["unsorted"]
            if len(shifts) % 2:
                source, target = target, source
            self._stream.launch_over(
                digits.list_digits[scalars.kind],
                count,
                *(source[: rows * count], scalars, vector_stride, wires or unused, wires is not None),
                *(members or unused, members is not None, count, plan.window_bits),
                *(*divmod(first_row, windows), rows, windows, plan.part_bits, plan.parts.bit_length() - 1),
            )
            for level, shift in enumerate(shifts):
                sorted_shift = shifts[level - 1] if level else plan.window_bits - 1
                self._sort_level(target, source, count, rows, shift, sorted_shift, is_first=level == 0)
                source, target = target, source
            buckets = self._buckets[(first_row - swept.start) * plan.row_buckets :]
            self._add_sorted(buckets, points, plan.padded(count, rows))

    def _sort_level(
        self,
        target: DeviceArray,
        source: DeviceArray,
        count: int,
        rows: int,
        shift: int,
        sorted_shift: int,
        is_first: bool,
    ) -> None:
        stream, tile_sums = self._stream, self._arrays["tile_sums"]
        counts = self._arrays["counts"][: rows * self._plan.row_buckets >> shift]
        tiles, scan_tiles = ceil_div(rows * count, sort.TILE), ceil_div(len(counts), sort.SCAN_TILE)
        multiple = 1 if shift else 1 << self._plan.pair_rounds
        level = source, self._total, count if is_first else 0, rows, shift, sorted_shift
        stream.fill(counts)
        stream.launch(sort.count_keys, tiles, counts, *level)
        stream.launch(sort.sum_counts, scan_tiles, tile_sums, counts, len(counts), multiple)
        stream.launch(sort.scan_tile_sums, 1, tile_sums, scan_tiles, self._total if shift else self._padded_total)
        stream.launch(sort.place_keys, scan_tiles, counts, tile_sums, len(counts), multiple, target)
        stream.launch(sort.scatter_keys, tiles, target, counts, *level)

    def _add_sorted(self, buckets: DeviceArray, points: DeviceArray, most: int) -> None:
        stream, plan, field = self._stream, self._plan, self._field
        for skipped in range(0, most, plan.slice):
            limit = min(plan.slice, most - skipped)
            entries, extent = self._entries[skipped : skipped + limit], (self._padded_total, skipped, limit)
            summands = self._arrays["even_sums"][:0]
            for halvings in range(1, plan.pair_rounds + 1):
                count = limit >> halvings
                sums = self._arrays["odd_sums" if halvings % 2 else "even_sums"][: 2 * count]
                blocks, lanes = plan.pair_launch(count)
                stream.launch(
                    (pairs.add_gathered_pairs if halvings == 1 else pairs.add_summed_pairs)[field],
                    blocks,
                    *(sums, sums.view(field.base), field.degree, count, points, entries, summands, len(summands) // 2),
                    *(*extent, halvings, blocks, lanes),
                )
                summands = sums
            segments = plan.segments(limit >> plan.pair_rounds)
            stream.launch_over(
                accumulate.accumulate[field],
                segments,
                *(buckets, *self._spills, points, entries, summands, len(summands) // 2),
                *(*extent, plan.pair_rounds, segments),
            )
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
