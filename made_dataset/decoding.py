"""The one place where the bytes of a user's file become text."""

import codecs
from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import chain
from typing import TYPE_CHECKING

from .errors import InputError

if TYPE_CHECKING:
    from charset_normalizer import CharsetMatch

_UNICODE = ("utf_8", "utf_16", "utf_32")  # the last two only after a byte-order mark
_WESTERN = ("cp1252", "latin_1")  # the second for FDA's files, which have bytes that the first leaves unassigned
_LONGEST_SEARCH = 1 << 16  # bytes


def require_encoding(encoding: str | None) -> str:
    """Returns Python's name for the encoding that a user gave, or "" if none was given."""
    if not encoding:
        return ""
    try:
        "".encode(encoding)
    except LookupError:
        raise InputError(
            f"--encoding {encoding} is not a known encoding. Give one of Python's names, such as cp1250, mac_roman "
            "or shift_jis."
        ) from None
    return codecs.lookup(encoding).name


def _candidates(head: bytes, encoding: str) -> list[str]:
    """Left to choose among all that it knows, the library takes Windows-1252 for its neighbours, or for UTF-16."""
    if b"\0" in head[:4]:
        return ["utf_16", "utf_32", encoding or ("utf_16_le" if head[0] else "utf_16_be")]
    return [*_UNICODE, *([encoding] if encoding else _WESTERN)]


def _best_match(data: bytes, candidates: list[str], name: str) -> "CharsetMatch":
    from charset_normalizer import from_bytes

    # A sample of one byte makes the library take the first encoding in which all the bytes are valid, Unicode before
    # the others. Judging by the looks of a longer one, it garbles about one in seven UTF-8 texts in capitals.
    match = from_bytes(
        data, steps=1, chunk_size=1, threshold=float("inf"), cp_isolation=candidates, preemptive_behaviour=False
    ).best()
    if match is None:
        raise InputError(
            f"{name} is cut off or damaged, or is not text in any of {', '.join(candidates)}. Name its encoding with "
            "--encoding, or save it again as UTF-8."
        )
    return match


def decode(data: bytes, name: str = "The text", encoding: str = "") -> str:
    """Returns the text of Unicode bytes, or else of bytes in `encoding`, which defaults to Windows-1252."""
    candidates = _candidates(data, encoding)
    # Most files are ASCII, and need neither the library nor the time that its import takes.
    if "utf_8" in candidates and data.isascii():
        return data.decode()
    return str(_best_match(data, candidates, name))


def _last_boundary(data: bytes) -> int:
    """Returns a place near the end that is between two characters in any encoding: after four aligned ASCII bytes."""
    last = len(data) - len(data) % 4
    for end in range(last, max(last - _LONGEST_SEARCH, 0), -4):
        if data[end - 4 : end].isascii():
            return end
    return last if last > _LONGEST_SEARCH else 0


class _Transcoder:
    """Keeps to one encoding for as long as it fits, since asking the library costs more than parsing does."""

    def __init__(self, candidates: list[str], name: str) -> None:
        self.candidates = candidates
        self.name = name
        self.decoder: codecs.IncrementalDecoder | None = None
        self.keeps_ascii = "utf_8" in candidates

    def __call__(self, piece: bytes) -> bytes:
        if self.decoder:
            with suppress(UnicodeDecodeError):
                return self.decoder.decode(piece, final=True).encode()
        found = _best_match(piece, self.candidates, self.name).encoding
        self.decoder = codecs.getincrementaldecoder(found)()
        self.keeps_ascii = not found.startswith(("utf_16", "utf_32"))
        return self.decoder.decode(piece, final=True).removeprefix("\ufeff").encode()


def transcoded(chunks: Iterable[bytes], name: str, encoding: str = "") -> Iterator[bytes]:
    """Yields the text that `decode` would give as chunks of UTF-8, for files that are too large to hold."""
    chunks = iter(chunks)
    first = next(chunks, b"")
    transcode = _Transcoder(_candidates(first, encoding), name)
    held = b""
    for chunk in chain([first], chunks):
        data = held + chunk
        if transcode.keeps_ascii and data.isascii():
            held = b""
            yield data
            continue
        end = _last_boundary(data)
        held = data[end:]
        if end:
            yield transcode(data[:end])
    if held:
        yield transcode(held)
