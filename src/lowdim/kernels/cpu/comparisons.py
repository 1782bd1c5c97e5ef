"""Bounds on a tile's squared distances, compared while its products are still in L1.

Each kernel serves every precision. docs/guarantees.md derives the bounds.
"""

from typing import Any, TypeAlias

import numpy as np

from lowdim.kernels.cpu.integers import (
    ALLOWANCE,
    BLOCK,
    ERROR,
    FACTS,
    LENGTH,
    OFFSET,
    UNIT,
    multiply,
)
from lowdim.kernels.cpu.jit import In, Out, Tile, inlined, kernel
from lowdim.kernels.cpu.lanes import (
    PANEL,
    converted,
    if_below,
    in_every_lane,
    lanes_at_most,
    load_lanes,
    root_above,
)
from lowdim.kernels.cpu.simd import count_bits, lowest_bit, multiply_add, store, zero_like

Lanes: TypeAlias = Any


@inlined
def _fact(row_facts: In, panel: int, which: int) -> Lanes:
    return load_lanes(row_facts, (panel * FACTS + which) * PANEL)


@inlined
def _size(tile: Tile) -> tuple[int, int]:
    """The numbers of queries and of panels."""
    return len(tile[2]), len(tile[3])


@inlined
def _multiply(tile: Tile, first: int, last: int, panel: int) -> None:
    multiply(tile[0], first, last, tile[1], panel, tile[4])


@inlined
def _estimate(tile: Tile, number: int, panel: int) -> tuple[Lanes, Lanes]:
    """Return a query's squared distances to a panel, and the most that each can be off.

    The query's block must be the latest that was multiplied.
    """
    _, _, query_facts, row_facts, sums = tile
    query, place = query_facts[number], np.intp(np.uintp(number) % np.uintp(BLOCK))
    products = converted(load_lanes(sums, place * PANEL), query) * _fact(row_facts, panel, UNIT)
    lengths = _fact(row_facts, panel, LENGTH) + query[LENGTH]
    squares = multiply_add(products, -(query[UNIT] + query[UNIT]), lengths)
    allowance = _fact(row_facts, panel, ALLOWANCE) + query[ALLOWANCE]
    error = _fact(row_facts, panel, ERROR) + query[ERROR]
    root = root_above(squares + allowance)
    slack = multiply_add(root + root + error, error, allowance)
    return squares + (_fact(row_facts, panel, OFFSET) + query[OFFSET]), slack


@inlined
def _first_lanes(count: int) -> int:
    return -1 if count >= 64 else (1 << max(count, 0)) - 1


@inlined
def _pairs_of(query: int, panel: int, count: int, gap: int) -> int:
    """The lanes that hold one of the `count` rows, and one whose number is above query + gap."""
    top = panel * PANEL
    return _first_lanes(min(count - top, PANEL)) & ~_first_lanes(query + gap + 1 - top)


@inlined
def _list(
    lanes: int, query: int, panel: int, squares: Lanes, slack: Lanes, found: int, lists: Any
) -> int:
    """Append these lanes' pairs to the lists, and return their new length."""
    staged, pairs, values = lists
    store(staged, 0, squares)
    store(staged, PANEL, slack)
    while lanes:
        lane, at = np.uintp(lowest_bit(lanes)), np.uintp(found)
        pairs[0, at], pairs[1, at] = query, panel * PANEL + np.intp(lane)
        values[0, at], values[1, at] = staged[0, lane], staged[1, lane]
        found += 1
        lanes &= lanes - 1
    return found


@kernel
def find_below(
    tile: Tile,
    count: int,
    query_limits: In,
    row_limits: In,
    start: int,
    staged: Out,
    pairs: Out,
    values: Out,
) -> tuple[int, int]:
    """List the pairs whose lower bound is below both limits, with estimate and slack.

    It begins at panel `start`, and stops if the lists may fill. Return their length, and the panel.
    """
    found, (queries, panels) = 0, _size(tile)
    for panel in range(start, panels):
        if found + queries * PANEL > pairs.shape[1]:
            return found, panel
        real = _first_lanes(min(count - panel * PANEL, PANEL))
        for first in range(0, queries, BLOCK):
            last = min(first + BLOCK, queries)
            _multiply(tile, first, last, panel)
            for query in range(first, last):
                squares, slack = _estimate(tile, query, panel)
                own, limit = (
                    load_lanes(row_limits, panel * PANEL),
                    in_every_lane(query_limits[query]),
                )
                lanes = real & ~lanes_at_most(if_below(own, limit, own, limit), squares - slack)
                if lanes:
                    found = _list(
                        lanes, query, panel, squares, slack, found, (staged, pairs, values)
                    )
    return found, panels


@kernel
def find_nearest(tile: Tile, labels: Out, values: Out) -> None:
    """Give each row the two queries with the least estimates.

    `values` gets those estimates, their slacks, and the least lower bound of all the others.
    """
    width, (queries, panels) = labels.shape[1], _size(tile)
    for panel in range(panels):
        least = second = rival = in_every_lane(values.dtype.type(np.inf))
        slack = second_slack = zero_like(least)
        label = runner_up = in_every_lane(np.int32(0))
        for first in range(0, queries, BLOCK):
            last = min(first + BLOCK, queries)
            _multiply(tile, first, last, panel)
            for query in range(first, last):
                new, new_slack = _estimate(tile, query, panel)
                number = in_every_lane(np.int32(query))
                # The loser of first place contends for second, and the loser of that is a rival.
                lost, lost_slack = (
                    if_below(new, least, least, new),
                    if_below(new, least, slack, new_slack),
                )
                bound = if_below(lost, second, second - second_slack, lost - lost_slack)
                rival = if_below(bound, rival, bound, rival)
                runner_up = if_below(lost, second, if_below(new, least, label, number), runner_up)
                second_slack = if_below(lost, second, lost_slack, second_slack)
                second = if_below(lost, second, lost, second)
                label = if_below(new, least, number, label)
                slack = if_below(new, least, new_slack, slack)
                least = if_below(new, least, new, least)
        top = panel * PANEL
        store(labels, top, label)
        store(labels, width + top, runner_up)
        results = least, second, slack, second_slack, rival
        for i in range(5):
            store(values, i * width + top, results[i])


@inlined
def _within(x_low: Lanes, x_high: Lanes, y_low: Lanes, y_high: Lanes, ends: In) -> int:
    """The lanes whose ratio is certainly between the two `ends`."""
    excess = y_high - x_low * ends[1]  # NaN if both are infinite, which settles nothing
    too_low: int = lanes_at_most(y_low, x_high * ends[0])
    not_too_high: int = lanes_at_most(excess, zero_like(excess))
    return not_too_high & ~too_low


@kernel
def find_unsettled(
    before: Tile,
    after: Tile,
    count: int,
    gap: int,
    ranges: In,
    pairs: Out,
) -> tuple[int, int]:
    """List the pairs whose ratio of y over x is not certainly in one of three `ranges`.

    Return how many, or -1 if they are too many, and the count of pairs in the last two ranges.
    """
    found = outside = 0
    all_queries, panels = _size(before)
    for panel in range(panels):
        queries = min(all_queries, (panel + 1) * PANEL - gap)
        for first in range(0, queries, BLOCK):
            last = min(first + BLOCK, queries)
            _multiply(before, first, last, panel)
            _multiply(after, first, last, panel)
            for query in range(first, last):
                x, x_slack = _estimate(before, query, panel)
                y, y_slack = _estimate(after, query, panel)
                x_low, x_high = converted(x - x_slack, ranges), converted(x + x_slack, ranges)
                y_low, y_high = converted(y - y_slack, ranges), converted(y + y_slack, ranges)
                distinct = ~lanes_at_most(x_low, zero_like(x_low))
                inside = distinct & _within(x_low, x_high, y_low, y_high, ranges[0])
                lanes = _pairs_of(query, panel, count, gap) & ~inside
                if not lanes:
                    continue
                below = _within(x_low, x_high, y_low, y_high, ranges[1])
                above = _within(x_low, x_high, y_low, y_high, ranges[2])
                settled = lanes & distinct & (below | above)
                outside += count_bits(settled)
                lanes &= ~settled
                if found + count_bits(lanes) > pairs.shape[1]:
                    return -1, 0
                while lanes:
                    pairs[0, found], pairs[1, found] = query, panel * PANEL + lowest_bit(lanes)
                    found += 1
                    lanes &= lanes - 1
    return found, outside


@kernel
def find_strained(
    before: Tile,
    after: Tile,
    count: int,
    gap: int,
    shares: In,
    staged: Out,
    pairs: Out,
    values: Out,
) -> int:
    """List the pairs whose ratio is likely further than ``shares[0]`` from 1, with their x.

    The other two shares are of each side's slack, as its likely error. An infinite x never counts.
    """
    found = 0
    all_queries, panels = _size(before)
    for panel in range(panels):
        queries = min(all_queries, (panel + 1) * PANEL - gap)
        for first in range(0, queries, BLOCK):
            last = min(first + BLOCK, queries)
            _multiply(before, first, last, panel)
            _multiply(after, first, last, panel)
            for query in range(first, last):
                x, x_slack = _estimate(before, query, panel)
                y, y_slack = _estimate(after, query, panel)
                x, x_slack = converted(x, shares), converted(x_slack, shares)
                change, doubt = converted(y, shares) - x, converted(y_slack, shares) * shares[2]
                room = x * shares[0] - multiply_add(x_slack, shares[1], doubt)
                calm = lanes_at_most(change, room) & lanes_at_most(zero_like(x) - change, room)
                lanes = _pairs_of(query, panel, count, gap) & ~calm
                if lanes:
                    found = _list(lanes, query, panel, x, x_slack, found, (staged, pairs, values))
    return found
