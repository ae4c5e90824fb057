"""The made-up players."""

REGIONS = ("eu", "na", "asia", "sa")


def player_id(number: int) -> str:
    """14 bytes. The multiplication scatters neighbouring numbers, as real ids are scattered."""
    return f"p{number * 2_654_435_761 % 10**13:013d}"


def region_of(number: int) -> str:
    return REGIONS[number % len(REGIONS)]
