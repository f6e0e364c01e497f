"""The free parts of a block of memory, while its use is being planned."""

import bisect

Hole = tuple[int, float]
"""In a type annotation: where a free part starts and ends. The last one ends at infinity."""


def give_back(holes: list[Hole], start: int, size: int) -> None:
    """Free `size` bytes from `start` on. The holes stay in order, and neighbours become one."""
    at, end = bisect.bisect(holes, (start, 0)), float(start + size)
    if at < len(holes) and holes[at][0] == end:
        end = holes.pop(at)[1]
    if at and holes[at - 1][1] == start:
        at -= 1
        start = holes.pop(at)[0]
    holes.insert(at, (start, end if end == float("inf") else int(end)))
