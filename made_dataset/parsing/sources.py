"""Input files as streams of bytes: found in folders, unpacked from zip or gzip, and held to the size limits."""

import codecs
import glob
import os
import struct
import zipfile
import zlib
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from itertools import chain, islice
from pathlib import Path
from typing import cast

from isal import igzip, igzip_lib, isal_zlib

from made_core.errors import InputError
from made_core.files import StrPath
from made_core.progress import log
from made_core.stored import MIB

CHUNK = MIB // 2  # small enough to stay in the processor's cache between inflating and parsing
# FDA's files expand about 10 times, and the largest to under 10 GiB.
MAX_EXPANDED = 32 * 1024 * MIB
MAX_EXPANSION = 200
EXPANSION_FREE_BELOW = 128 * MIB
# Spreadsheets are read whole.
MAX_TABLE = 1024 * MIB

ZIP, GZIP, EXCEL_97 = b"PK", b"\x1f\x8b", b"\xd0\xcf\x11\xe0"
_DATA_SUFFIXES = {"", ".csv", ".tsv", ".txt", ".json", ".jsonl", ".ndjson", ".zip", ".gz", ".ods", ".xls"}
_DATA_SUFFIXES |= {".xlsx", ".xlsm", ".xlsb"}
_ISAL_ERROR = cast(type[Exception], igzip_lib.IsalError)  # its stub declares an instance
_DAMAGE = (zipfile.BadZipFile, zlib.error, _ISAL_ERROR, igzip.BadGzipFile, EOFError, struct.error)

UTF8, FDA_ENCODING = "utf-8", "iso8859-1"  # `report.clean` reads the second as Windows-1252
_NOT_ASCII = bytes(range(128, 256))
_MARKS = (codecs.BOM_UTF8, codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE, codecs.BOM_UTF32_BE)
# In a text that is mostly English, nothing tells one code page from another. So only the commonest are candidates.
_UNNAMED = (UTF8, "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "cp1252", FDA_ENCODING)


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


def _detected_encoding(data: bytes) -> str:
    if data.isascii() and b"\0" not in data[:4]:
        return UTF8  # most files, which are spared the time that loading the library takes
    import chardet

    found = chardet.detect(data, max_bytes=len(data), include_encodings=_UNNAMED, prefer_superset=True)
    return codecs.lookup(found["encoding"] or FDA_ENCODING).name


def require_expansion(name: str, packed: int, expanded: int, limit: int = MAX_EXPANDED) -> None:
    if expanded > min(limit, max(EXPANSION_FREE_BELOW, packed * MAX_EXPANSION)):
        raise InputError(
            f"{name} expands from {packed:,} to {expanded:,} bytes or more. The limits are {limit // MIB:,} MiB and "
            f"{MAX_EXPANSION} times the packed size. If the file is sound, unpack it and give it in smaller parts."
        )


def damaged(name: object, cause: object) -> InputError:
    return InputError(f"{name} is cut off or damaged ({cause}). Download or save it again.")


def nested_too_deeply(place: object) -> InputError:
    return InputError(
        f"{place}: its JSON is nested hundreds of levels deep, past the limit. Check that it is the right file."
    )


def numbered_places(text: str) -> Iterator[tuple[str, str]]:
    """Yields each line of a text after its place, as a message names it."""
    return ((f"line {number:,}", line) for number, line in enumerate(text.split("\n"), 1))


@dataclass(frozen=True, order=True)
class Source:
    """A file, or one member of a zip."""

    path: Path
    member: str = ""
    name: str = ""  # as messages show it
    encoding: str = ""  # as the user named it
    _warnings: set[str] = field(default_factory=set, init=False, compare=False, repr=False)

    @property
    def short_name(self) -> str:
        """For a manifest, which may be published and must not show where the file lay."""
        return f"{self.path.name}/{self.member}" if self.member else self.path.name

    def stamp(self) -> tuple[str, str, int, int]:
        """Changes when the file does."""
        status = self.path.stat()
        return str(self.path.resolve()), self.member, status.st_size, status.st_mtime_ns

    def chunks(self) -> Iterator[bytes]:
        try:
            yield from self._member_chunks() if self.member else self._file_chunks()
        except _DAMAGE as error:
            raise damaged(self.name, error) from None

    def read(self) -> bytes:
        parts = []
        size = 0
        for chunk in self.chunks():
            parts.append(chunk)
            size += len(chunk)
            if max(size, 0 if self.member else self.path.stat().st_size) > MAX_TABLE:
                raise InputError(f"{self.name} is over the limit of {MAX_TABLE // MIB:,} MiB for a table. Split it.")
        return b"".join(parts)

    def _encoding_of(self, data: bytes) -> str:
        """A byte-order mark is the file's own word on its encoding, and goes before the user's."""
        return self.encoding if self.encoding and not data.startswith(_MARKS) else _detected_encoding(data)

    def _undecodable(self, encoding: str, error: UnicodeError, lines_before: int = 0) -> InputError:
        line = ""
        if isinstance(error, UnicodeDecodeError):
            lines_before += error.object.count(b"\n", 0, error.start)
            line = f", line {lines_before + 1:,}"
        return InputError(
            f"{self.name}{line}: this is not {encoding} text, or it is cut off or damaged. Name its encoding with "
            "--encoding, or save it again as UTF-8."
        )

    def warn(self, message: str) -> None:
        """Warns once, however often the file is read."""
        if message not in self._warnings:
            self._warnings.add(message)
            log.warning(message)

    def warn_of_encoding(self, encoding: str, texts: Iterable[tuple[str, str]]) -> None:
        """Shows the first of the texts, each given after its place, that a wrong encoding would have garbled."""
        if encoding.startswith("utf"):
            return
        place, text = next(((place, text) for place, text in texts if not text.isascii()), ("", ""))
        start = next((index for index, character in enumerate(text) if not character.isascii()), 0)
        shown = f"{place} reads {text[max(start - 30, 0) : start + 30].strip()!r}"
        if text and not self.encoding:
            self.warn(
                f"{self.name} is not Unicode, and was read as {encoding} (Western European): {shown}. If that is "
                "garbled, name the encoding, as in --encoding cp1250, or save the file as UTF-8."
            )
        elif text and _detected_encoding(text.encode(encoding, "replace")) == UTF8:
            self.warn(
                f"{self.name} was read as {encoding}, as --encoding says, but it may be UTF-8: {shown}. If that is "
                "garbled, give this file without --encoding, or save it as CSV UTF-8 in Excel."
            )

    def head(self) -> bytes:
        """Returns the beginning of the text as UTF-8, good enough to tell its format by."""
        chunk = next((chunk for chunk in self.chunks() if chunk.strip()), b"")
        return chunk.decode(self._encoding_of(chunk), "replace").encode()

    def decoded(self) -> tuple[str, str]:
        """Returns the whole text, without a byte-order mark, and the encoding that it was read in."""
        data = self.read()
        encoding = self._encoding_of(data)
        try:
            return data.decode(encoding), encoding
        except UnicodeError as error:
            raise self._undecodable(encoding, error) from None

    def utf8_chunks(self, usual: str = UTF8) -> Iterator[bytes]:
        """Yields the text as UTF-8, for files too large to hold. `usual` is the format's own encoding."""
        chunks = self.chunks()
        first = next(chunks, b"")
        second = next(chunks, b"")
        encoding = self._encoding_of(first.rstrip(_NOT_ASCII) if second else first)  # it may end within a character
        # That the beginning is valid UTF-8 says nothing about the rest.
        is_open = encoding == UTF8 and bool(second)
        is_fdas = usual == FDA_ENCODING and not encoding.startswith("utf")
        if not self.encoding and (is_open or is_fdas):
            encoding = usual
        elif encoding != usual:
            self.warn_of_encoding(encoding, numbered_places(first.decode(encoding, "replace")))
        decoder = codecs.getincrementaldecoder(encoding)()
        done = 0
        try:
            for chunk in chain([first, second], chunks):
                if text := decoder.decode(chunk):
                    yield text.encode()
                done += 1
            decoder.decode(b"", final=True)
        except UnicodeError as error:
            lines = sum(chunk.count(b"\n") for chunk in islice(self.chunks(), done))
            raise self._undecodable(encoding, error, lines) from None

    def _file_chunks(self) -> Iterator[bytes]:
        with self.path.open("rb") as file:
            if not file.peek(2).startswith(GZIP):
                yield from iter(lambda: file.read(CHUNK), b"")
                return
            with igzip.open(file) as stream:
                packed = self.path.stat().st_size
                while chunk := stream.read(CHUNK):
                    require_expansion(self.name, packed, stream.tell())
                    yield chunk

    def _member_chunks(self) -> Iterator[bytes]:
        with zipfile.ZipFile(self.path) as archive:
            info = archive.getinfo(self.member)
            require_expansion(self.name, info.compress_size, info.file_size)
            try:
                stream = archive.open(info)
            except (RuntimeError, NotImplementedError) as error:
                raise InputError(f"{self.name} cannot be unpacked ({error}). Unpack it yourself first.") from None
            with stream:
                if info.compress_type == zipfile.ZIP_DEFLATED:
                    yield from self._inflate(info)
                else:
                    yield from iter(lambda: stream.read(CHUNK), b"")

    def _inflate(self, info: zipfile.ZipInfo) -> Iterator[bytes]:
        """isal inflates several times faster than the zlib inside `zipfile`."""
        with self.path.open("rb") as file:
            file.seek(info.header_offset + 26)
            file.seek(sum(struct.unpack("<HH", file.read(4))), 1)
            inflater = igzip_lib.IgzipDecompressor(igzip_lib.DECOMP_DEFLATE)
            checksum = 0
            size = 0
            while not inflater.eof and size <= info.file_size:
                packed = b""
                if inflater.needs_input and not (packed := file.read(CHUNK // 2)):
                    raise EOFError("the data ends early")
                if chunk := inflater.decompress(packed, CHUNK):
                    checksum = isal_zlib.crc32(chunk, checksum)
                    size = size + len(chunk)
                    yield chunk
        if (checksum, size) != (info.CRC, info.file_size):
            raise zipfile.BadZipFile("its checksum does not match")


def is_workbook_zip(archive: zipfile.ZipFile) -> bool:
    return any(name.startswith("xl/workbook") or name == "content.xml" for name in archive.namelist())


def _is_litter(parts: Iterable[str]) -> bool:
    """What operating systems and open spreadsheets leave beside a file."""
    return any(part.startswith((".", "~$")) or part in ("__MACOSX", "Thumbs.db", "desktop.ini") for part in parts)


def _data_files(names: Iterable[str], container: Path) -> list[str]:
    kept = []
    for name in sorted(name for name in names if not _is_litter(Path(name).parts)):
        if Path(name).suffix.lower() in _DATA_SUFFIXES:
            kept.append(name)
        else:
            log.warning(f"Skipped {container / name}, which is not named like a data file. Name it to have it read.")
    if not kept:
        raise InputError(f"{container} holds no data files. Check the path.")
    return kept


def sources_of(path: Path, encoding: str = "") -> list[Source]:
    """The file itself or, for a zip that is not a workbook, its members."""
    with path.open("rb") as file:
        if file.read(4) not in (ZIP + b"\x03\x04", ZIP + b"\x05\x06"):
            return [Source(path, "", str(path), encoding)]
    try:
        with zipfile.ZipFile(path) as archive:
            if is_workbook_zip(archive):
                return [Source(path, "", str(path), encoding)]
            members = _data_files((info.filename for info in archive.infolist() if not info.is_dir()), path)
    except _DAMAGE as error:
        raise damaged(path, error) from None
    return [Source(path, member, str(path if len(members) == 1 else path / member), encoding) for member in members]


def _files_under(folder: Path) -> Iterator[Path]:
    """Without MADE's own datasets and runs, which `made build .` would meet the second time."""
    for parent, folders, names in os.walk(folder):
        if "run.json" in names or any(Path(parent).glob("releases/*/manifest.json")):
            folders.clear()
        else:
            yield from (Path(parent, name) for name in names)


def find_files(inputs: Iterable[StrPath]) -> list[Path]:
    """The files that the inputs name, each once. Patterns are expanded here, since Windows' shells do not."""
    files: dict[Path, Path] = {}
    for given in map(str, inputs):
        path = Path(given).expanduser()
        matches = [path] if path.exists() else sorted(map(Path, glob.glob(str(path), recursive=True)))  # noqa: PTH207
        if not matches:
            raise InputError(f"{given} does not exist. Check the path.")
        for match in matches:
            if match.is_dir():
                names = (str(file.relative_to(match)) for file in _files_under(match))
                files.update({(match / name).resolve(): match / name for name in _data_files(names, match)})
            elif match == path or not _is_litter([match.name]):
                files[match.resolve()] = match
    return list(files.values())
