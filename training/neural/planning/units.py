"""Sizes in bytes, and as people read them."""

MIB = 1 << 20
GIB = 1 << 30


def readable(size: float) -> str:
    return f"{size / GIB:,.1f} GiB" if size >= GIB else f"{size / MIB:,.1f} MiB"
