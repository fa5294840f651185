"""One adverse-event report, whatever file it came from, and the text that a model sees of it."""

import re
import unicodedata
from collections.abc import Sequence
from datetime import date
from functools import lru_cache

import msgspec
from xxhash import xxh3_64_intdigest

TEMPLATE = (
    "Device Information: {generic_name} ({brand_name}; {manufacturer}) operated by {operator}\n"
    "Event Type: {event_type}\n"
    "Description of Event: {description}"
)
DEVICE_PREFIX, DESCRIPTION_PREFIX = "Device Information: ", "Description of Event: "
# The keys of a user's own reports start here: above any of FDA's, and still exact in a browser's numbers.
OWN_KEYS = 1 << 52
EVENT_TYPES = {
    "D": "Death",
    "IN": "Injury",
    "IL": "Injury",
    "IJ": "Injury",
    "M": "Malfunction",
    "O": "Other",
    "*": "No answer provided",
}

# Windows-1252 as browsers read it: its five unassigned bytes stay as they are.
_CP1252 = "".join(bytes([byte]).decode("cp1252", "ignore") or chr(byte) for byte in range(256))
# openFDA reads FDA's files as Latin-1, which turns their quotes and dashes into control characters.
_CONTROL = re.compile("[\x80-\x9f]")
_SURROGATE = re.compile("[\ud800-\udfff]")


def well_formed(text: str) -> str:
    """Returns a text that can be encoded. Half a character, as where an emoji was cut, becomes U+FFFD."""
    return text.encode("utf-16", "surrogatepass").decode("utf-16", "replace") if _SURROGATE.search(text) else text


def clean(text: str) -> str:
    """The same words, however a format spelled the spaces and line breaks between them."""
    if text.isprintable() and "  " not in text and unicodedata.is_normalized("NFC", text):
        return text.strip()
    if not text.isascii():
        text = unicodedata.normalize("NFC", _CONTROL.sub(lambda found: _CP1252[ord(found[0])], well_formed(text)))
    return " ".join(text.split())


@lru_cache(maxsize=1024)
def event_type(value: str) -> str:
    """Returns the word for one of FDA's event types, so that every format gives the same text."""
    word = clean(unicodedata.normalize("NFKC", value)).rstrip(".")
    return EVENT_TYPES.get(word.upper()) or word.capitalize()


class Report(msgspec.Struct, gc=False):
    """One report as a reader found it, with its problems still as the file's terms.

    Attributes:
        key: FDA's report key. A row of the user's own sheet has a hash of its id and text, from 2**52 up.
        date_received: The day on which it was received.
        date_changed: The day of its last change at FDA, which decides between two versions of it.
        event_type: "Death", "Injury", "Malfunction" or another word.
        product_code: FDA's three letters for the kind of device.
        generic_name: The kind of device, in words.
        brand_name: The device's brand. For a spreadsheet, what its columns for the device hold.
        manufacturer: The device's maker.
        operator: Who used the device.
        description_blocks: The texts that describe the event, in order.
        device_problems: Its device problems, as FDA's terms or numbers.
        patient_problems: Its patient problems, likewise.
        problems: A spreadsheet's cells of labels, each after the letter of its column's annex, or after "".
        name: A spreadsheet's own id for it.
        decision: What a person typed in `final_codes`, and the codes that had been suggested. It stands in place of
            all its problems.
    """

    key: int
    date_received: date | None = None
    date_changed: date | None = None
    event_type: str = ""
    product_code: str = ""
    generic_name: str = ""
    brand_name: str = ""
    manufacturer: str = ""
    operator: str = ""
    description_blocks: Sequence[str] = ()
    device_problems: Sequence[str] = ()
    patient_problems: Sequence[str] = ()
    problems: Sequence[tuple[str, str]] = ()
    name: str = ""
    decision: tuple[str, tuple[str, ...]] | None = None

    def description(self) -> str:
        """The distinct blocks in order, in lower case. Follow-ups often repeat a block word for word."""
        return " ".join(dict.fromkeys(filter(None, (clean(block).lower() for block in self.description_blocks))))

    def device(self) -> str:
        """The device as `TEMPLATE` gives it, in its own case."""
        maker = "; ".join(filter(None, (clean(self.brand_name), clean(self.manufacturer))))
        operator = clean(self.operator)
        parts = (clean(self.generic_name), maker and f"({maker})", operator and f"operated by {operator}")
        return " ".join(filter(None, parts))

    def text(self, description: str | None = None) -> str:
        """`TEMPLATE`, filled in. A part with no value is left out, with its punctuation."""
        description = self.description() if description is None else description
        device = self.device()
        event_type = clean(self.event_type)
        lines = (
            device and DEVICE_PREFIX + device.lower(),
            event_type and f"Event Type: {event_type.lower()}",
            description and DESCRIPTION_PREFIX + description,
        )
        return "\n".join(filter(None, lines))


def own_key(report: Report) -> int:
    """Returns the key of a user's own report. The text is part of it, since two files may both number from 1."""
    identity = f"{report.name.casefold()}\n{report.description()}"
    return OWN_KEYS + xxh3_64_intdigest(identity.encode()) % OWN_KEYS


def as_model_input(text: str) -> str:
    """Returns a text that is in the template as it is, and any other as the description of a report."""
    if text.startswith((DEVICE_PREFIX, "Event Type: ", DESCRIPTION_PREFIX)):
        return well_formed(text)
    return Report(0, description_blocks=[text]).text()


def description_of(text: str) -> str:
    """The description within a filled template; the whole text where it follows no template."""
    return text.partition(DESCRIPTION_PREFIX)[2] or text


def device_of(text: str) -> str:
    """The device within a filled template, if it has one."""
    return text.partition("\n")[0].removeprefix(DEVICE_PREFIX) if text.startswith(DEVICE_PREFIX) else ""
