"""Keeps a record's snapshots spread evenly over its steps."""


def most_crowded(steps: list[int], now: int) -> int:
    """Which snapshot to drop, so that the longest window stays as short as it can."""
    around = zip([0, *steps], steps, [*steps[1:], now], strict=False)
    return min(around, key=lambda three: three[2] - three[0])[1]
