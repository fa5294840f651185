"""Tables as plain text, which any console and any log can hold."""

import re
from collections.abc import Sequence

_MARKUP = re.compile(r"[\\`*_\[\]<>&!~|$#]")


def text_table(rows: Sequence[Sequence[object]], left: int = 1) -> str:
    """The first row is the header. The first `left` columns are aligned left, the others right."""
    cells = [[str(cell) for cell in row] for row in rows]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    cells.insert(1, ["-" * width for width in widths])
    return "\n".join(
        "  ".join(cell.ljust(widths[i]) if i < left else cell.rjust(widths[i]) for i, cell in enumerate(row)).rstrip()
        for row in cells
    )


def markdown_text(text: str) -> str:
    """Returns someone's words on one line, so that Markdown shows them and makes no link or markup of them."""
    return _MARKUP.sub(r"\\\g<0>", " ".join(text.split()))
