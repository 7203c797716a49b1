"""A few statistics. `median` has a bug, for reflexi to find."""


def mean(values):
    """The sum of the values over their number."""
    return sum(values) / len(values)


def median(values):
    """The middle value, or the mean of the two middle values when their number is even."""
    ordered = sorted(values)
    middle = len(ordered) // 2
    if len(ordered) % 2 == 1:
        return ordered[middle]
    return mean([ordered[middle + 1], ordered[middle]])
