"""openFDA's `device/event` records: a bulk part, an API page, a list of pages or of records, or JSON Lines."""

import re
from collections.abc import Callable, Iterator
from itertools import chain
from typing import TypeVar

import msgspec

from made_core.errors import InputError
from made_dataset.parsing.dates import fda_date
from made_dataset.parsing.json_stream import RecordStream
from made_dataset.parsing.sources import Source
from made_dataset.report import Report, event_type, own_key

from .operators import OPERATORS

# openFDA writes null for a problem number that FDA's dictionary lacks.
UNNAMED = "(a problem that openFDA does not name)"
_DESCRIPTION = ("Description of Event or Problem", "D")
_UNREAD = ("(not read)",)
_KEY = re.compile(r"\s*(\d{1,18})(?:\.0+)?\s*")

# openFDA writes only strings, but files that went through pandas or jq come back with numbers and nulls.
Scalar = str | int | float | None


class _Device(msgspec.Struct, gc=False):
    device_sequence_number: Scalar = None
    generic_name: Scalar = None
    brand_name: Scalar = None
    manufacturer_d_name: Scalar = None
    device_operator: Scalar = None
    device_report_product_code: str | None = None


class _Patient(msgspec.Struct, gc=False):
    patient_problems: list[str | None] | None = None


class _Text(msgspec.Struct, gc=False):
    mdr_text_key: Scalar = None
    text_type_code: str | None = None
    text: str | None = None


class _Record(msgspec.Struct, gc=False):
    mdr_report_key: Scalar = None
    report_number: Scalar = None
    date_received: Scalar = None
    date_changed: Scalar = None
    event_type: str | None = None
    product_problems: list[str | None] | None = None
    device: list[_Device] | None = None
    patient: list[_Patient] | None = None
    mdr_text: list[_Text] | None = None


class _Skipped(msgspec.Struct, gc=False):
    """An object whose fields are not needed."""


class _TextType(msgspec.Struct, gc=False):
    text_type_code: str | None = None


class _Labels(msgspec.Struct, gc=False):
    """A record without its texts and devices, which take half of the time to decode."""

    mdr_report_key: Scalar = None
    report_number: Scalar = None
    product_problems: list[str | None] | None = None
    device: list[_Skipped] | None = None
    patient: list[_Patient] | None = None
    mdr_text: list[_TextType] | None = None


_Form = TypeVar("_Form", _Record, _Labels)


def parse_key(value: object) -> int | None:
    """A key or sequence number, which FDA may pad with spaces or end with ".0"."""
    text = str(value)
    if text.isdecimal() and len(text) <= 18:
        return int(text)
    return int(match[1]) if (match := _KEY.fullmatch(text)) else None


def _problems(record: _Record | _Labels) -> tuple[list[str], list[str]]:
    """Returns the device's problems and the patients'."""
    device = [term or UNNAMED for term in record.product_problems or () if term != ""]
    patients = record.patient or ()
    return device, [term or UNNAMED for patient in patients for term in patient.patient_problems or () if term != ""]


def _report(key: int, record: _Record) -> Report:
    devices = record.device or [_Device()]
    device = devices[0] if len(devices) == 1 else min(devices, key=lambda d: parse_key(d.device_sequence_number) or 0)
    texts = [text for text in record.mdr_text or () if text.text_type_code in _DESCRIPTION]
    if len(texts) > 1:
        texts.sort(key=lambda text: parse_key(text.mdr_text_key) or 0)
    operator = str(device.device_operator or "")
    return Report(
        key,
        fda_date(record.date_received),
        fda_date(record.date_changed),
        event_type(record.event_type or ""),
        (device.device_report_product_code or "").strip().upper(),
        str(device.generic_name or ""),
        str(device.brand_name or ""),
        str(device.manufacturer_d_name or ""),
        OPERATORS.get(operator, operator),
        [text.text or "" for text in texts],
        *_problems(record),
    )


def _reports(source: Source, form: type[_Form], convert: Callable[[int, _Form], Report]) -> Iterator[Report]:
    records = chain.from_iterable(RecordStream(source, form, "an openFDA device report"))
    for number, record in enumerate(records, 1):
        key = parse_key(record.mdr_report_key)
        if key is not None:
            yield convert(key, record)
        elif record.mdr_report_key not in (None, ""):
            raise InputError(
                f"{source.name}, record {number:,}: mdr_report_key is {record.mdr_report_key!r}, not a number. "
                "Fix or remove the record."
            )
        elif record.report_number and record.mdr_text is not None:
            # Report numbers are not unique, so it is known as a sheet's row is: by that id and its text.
            report = convert(0, record)
            report.name = str(record.report_number)
            report.key = own_key(report)
            yield report
        else:
            raise InputError(
                f"{source.name}, record {number:,} is not an openFDA device report: it has no mdr_report_key, nor a "
                "report_number and an mdr_text. Check that it is the right file, or name the text of your own records "
                "with --text-column."
            )


def _labels(key: int, record: _Labels) -> Report:
    device, patient = _problems(record)
    has_text = any(text.text_type_code in _DESCRIPTION for text in record.mdr_text or ())
    return Report(key, description_blocks=_UNREAD if has_text else (), device_problems=device, patient_problems=patient)


def read(source: Source) -> Iterator[Report]:
    return _reports(source, _Record, _report)


def read_labels(source: Source) -> Iterator[Report]:
    """Yields reports that have only their key, their problems, and a placeholder if they have a description."""
    return _reports(source, _Labels, _labels)
