"""Synthetic reports in openFDA's format, for the demo. The codes and terms are IMDRF's; all other wording is ours."""

import calendar
import csv
import json
import random
from datetime import date, timedelta
from pathlib import Path
from typing import NamedTuple

FIRST_DAY, LAST_DAY = date(2023, 1, 1), date(2025, 6, 30)
# A coder misses a problem that the text describes, or codes one that it does not.
MISSED, UNDESCRIBED = 0.1, 0.15
UNMAPPED_TERM = "Device Issue"  # predates IMDRF, as in real reports


class Entry(NamedTuple):
    paths: str
    term: str
    phrases: tuple[str, ...] = ()  # none for a code that is only ever an ancestor

    @property
    def code(self) -> str:
        return self.paths.split()[0].split("|")[-1]


# The most frequent first.
DEVICE_PROBLEMS = [
    Entry("A24", "Adverse Event Without Identified Device or Use Problem", ("no fault was found", "it worked well")),
    Entry("A04|A0401", "Break", ("the tip broke off", "a part snapped")),
    Entry("A05|A0504|A050401", "Fluid/Blood Leak", ("fluid dripped from the hub", "the line was leaking")),
    Entry("A07|A0705", "Battery Problem", ("the battery would not charge", "the battery failed")),
    Entry("A14|A1409", "Obstruction of Flow", ("the tubing was blocked", "nothing would flow")),
    Entry("A09|A0908|A090809", "High Test Results", ("the reading was too high", "results ran above the lab value")),
    Entry("A07|A0719", "Unexpected Shutdown", ("it turned itself off", "the screen went dark and it stopped")),
    Entry("A04|A0401|A040101", "Fracture", ("the shaft fractured", "an x-ray showed a broken stem")),
    Entry("A12|A1203", "Disconnection", ("the connector came loose", "the cable came apart")),
    Entry("A16|A1601|A160102", "No Audible Alarm", ("no alarm sounded", "the speaker stayed silent")),
    Entry("A04|A0404", "Crack", ("the housing was cracked", "a hairline split was seen")),
    Entry("A10|A1002", "Excessive Heating", ("it became hot to the touch", "the charger overheated")),
    Entry("A11|A1102", "Application Program Problem", ("the app froze", "the software showed an error")),
    Entry("A15|A1502|A150208", "Entrapment of Device", ("it got stuck in the vessel", "it could not be withdrawn")),
    Entry("A07|A0705|A070504", "Premature Discharge of Battery", ("the battery ran down early",)),
    Entry("A18|A1801", "Contamination", ("debris was found in the pouch",)),
    Entry("A04|A0405|A040502", "Corroded", ("the contacts were rusty",)),
]
PATIENT_PROBLEMS = [
    Entry("E24|E2403", "No Clinical Signs, Symptoms or Conditions", ("came to no harm", "had no symptoms")),
    Entry("E23|E2330", "Pain", ("was in pain", "felt sore")),
    Entry("E05|E0506", "Hemorrhage/Blood Loss/Bleeding", ("bled at the site", "lost blood")),
    Entry("E19|E1906", "Unspecified Infection", ("developed an infection", "needed antibiotics")),
    Entry("E12|E1205 E22|E1205", "Hyperglycemia", ("had high blood sugar", "had a raised glucose level")),
    Entry("E06|E0601", "Arrhythmia", ("had an irregular heartbeat", "went into an abnormal rhythm")),
    Entry("E01|E0116 E23|E2330|E0116", "Headache", ("had a headache", "felt a throbbing in the head")),
    Entry("E07|E0717", "Dyspnea", ("was short of breath", "struggled to breathe")),
    Entry("E20|E2008 E21|E2008", "Foreign Body In Patient", ("kept a fragment in the body",)),
    Entry("E17|E1704 E20|E1704", "Burn(s)", ("was burned", "had scalded skin")),
    Entry("E06|E0602", "Cardiac Arrest", ("had to be resuscitated",)),
    Entry("E23|E1707", "Impaired Healing", ("had a wound that would not close",)),
    Entry("E10|E1020", "Nausea", ("felt sick",)),
    Entry("E12|E1202|E120203", "Hypercalcemia", ("had a high calcium level",)),
]
ANCESTORS = [
    Entry(*pair)
    for pair in (
        ("A04", "Material Integrity Problem"),
        ("A04|A0405", "Degraded"),
        ("A05", "Mechanical Problem"),
        ("A05|A0504", "Leak/Splash"),
        ("A07", "Electrical /Electronic Property Problem"),
        ("A09", "Output Problem"),
        ("A09|A0908", "Incorrect, Inadequate or Imprecise Result or Readings"),
        ("A10", "Temperature Problem"),
        ("A11", "Computer Software Problem"),
        ("A12", "Connection Problem"),
        ("A14", "Infusion or Flow Problem"),
        ("A15", "Activation, Positioning or Separation Problem"),
        ("A15|A1502", "Positioning Problem"),
        ("A16", "Protective Measures Problem"),
        ("A16|A1601", "Device Alarm System"),
        ("A18", "Contamination /Decontamination Problem"),
        ("E01", "Nervous System"),
        ("E03", "Blood and Lymphatic System"),
        ("E05", "Vascular System"),
        ("E06", "Heart"),
        ("E07", "Respiratory System"),
        ("E10", "Gastrointestinal System"),
        ("E12", "Endocrine, Metabolism and Nutrition"),
        ("E03|E1202 E12|E1202", "Electrolyte Imbalance"),
        ("E17", "Skin and Subcutaneous Tissue"),
        ("E19", "Infections"),
        ("E20", "Injury"),
        ("E21", "Procedural Complications"),
        ("E22", "Investigations and Diagnostic Tests"),
        ("E23", "Generalized Disorders"),
        ("E24", "Other Terms/Codes Related to Clinical Signs and Symptoms or Conditions"),
    )
]
# A few codes of the annexes that are typed and counted, and never suggested.
OTHER_ANNEXES = [
    Entry("B01", "Testing of Actual/Suspected Device"),
    Entry("B17", "Device Not Returned"),
    Entry("C19", "No Device Problem Found"),
    Entry("D15", "Cause Not Established"),
    Entry("F08", "Hospitalization or Prolonged Hospitalization"),
    Entry("F26", "No Health Consequences or Impact"),
    Entry("G02", "Electrical and Magnetic"),
    Entry("G02|G02002", "Battery"),
]
DEVICES = ("infusion pump", "catheter", "glucose meter", "pacemaker", "hip implant", "ventilator")
SETTINGS = ("during surgery", "at home", "on the ward", "at a check-up", "in the ambulance", "before use")
ENDINGS = ("the device was returned.", "the device was discarded.", "no more is known.", "a new one was sent.")


def _terminology() -> list[dict[str, str]]:
    return [
        {
            "code": entry.code,
            "term": entry.term,
            "definition": f"Synthetic definition: {'; '.join(entry.phrases) or 'a group of related codes'}.",
            "status": "Not selectable" if len(entry.code) == 3 and entry.code[0] == "E" else "",
            "codehierarchy": path,
        }
        for entry in DEVICE_PROBLEMS + PATIENT_PROBLEMS + ANCESTORS + OTHER_ANNEXES
        for path in entry.paths.split()
    ]


def _problems(entries: list[Entry], rng: random.Random) -> tuple[list[str], list[str]]:
    """What the text says, and the terms that a fallible coder gives it. Frequencies fall off as a long tail."""
    weights = [1 / rank**2.8 for rank in range(2, len(entries) + 2)]
    described = list(dict.fromkeys(rng.choices(entries, weights, k=rng.choice((1, 1, 2)))))
    coded = [entry for entry in described if rng.random() > MISSED]
    if not coded or rng.random() < UNDESCRIBED:
        coded += rng.choices(entries, weights)
    return [rng.choice(entry.phrases) for entry in described], [entry.term for entry in coded]


class _Event(NamedTuple):
    device: int
    narrative: str
    event_type: str
    device_terms: list[str]
    patient_terms: list[str]


def _event(rng: random.Random) -> _Event:
    device = rng.randrange(len(DEVICES))
    faults, device_terms = _problems(DEVICE_PROBLEMS, rng)
    signs, patient_terms = _problems(PATIENT_PROBLEMS, rng)
    narrative = (
        f"synthetic report. {rng.choice(SETTINGS)}, on day {rng.randint(1, 99)}, {' and '.join(faults)}. "
        f"the patient {' and '.join(signs)}. {rng.choice(ENDINGS)}"
    )
    event_type = "Malfunction" if patient_terms == [PATIENT_PROBLEMS[0].term] else "Injury"
    if rng.random() < 0.01:
        device_terms.append(UNMAPPED_TERM)
    return _Event(device, narrative, event_type, device_terms, patient_terms)


def _record(key: int, received: date, event: _Event) -> dict[str, object]:
    return {
        "mdr_report_key": str(key),
        "date_received": f"{received:%Y%m%d}",
        "event_type": event.event_type,
        "product_problems": event.device_terms,
        "patient": [{"patient_problems": event.patient_terms}],
        "device": [
            {
                "generic_name": DEVICES[event.device].upper(),
                "brand_name": f"SAMPLE {event.device + 1}",
                "device_report_product_code": f"ZZ{chr(ord('A') + event.device)}",
            }
        ],
        "mdr_text": [{"text_type_code": "Description of Event or Problem", "text": event.narrative.upper()}],
    }


def write_sample(folder: Path, reports: int = 4000, seed: int = 0) -> tuple[Path, Path]:
    """Writes the reports and their terminology, and returns the two files. They span the paper's three periods."""
    rng = random.Random(seed)
    days = (LAST_DAY - FIRST_DAY).days
    # Denser at the start, so that most reports fall in the training period.
    received = sorted(FIRST_DAY + timedelta(int(days * rng.random() ** 2)) for _ in range(reports))
    records = [_record(key, day, _event(rng)) for key, day in enumerate(received, 1)]
    page = {"meta": {"disclaimer": "Synthetic reports. No real event, device or person."}, "results": records}
    folder.mkdir(parents=True, exist_ok=True)
    files = folder / "synthetic-reports.json", folder / "synthetic-terminology.json"
    for path, content in zip(files, (page, _terminology()), strict=True):
        path.write_text(json.dumps(content, indent=2), encoding="utf-8")
    return files


def write_complaints(path: Path, reports: int = 300, seed: int = 1) -> Path:
    """Further reports, as a coded spreadsheet."""
    rng = random.Random(seed)
    with path.open("w", encoding="utf-8", newline="") as file:
        writer = csv.writer(file)
        writer.writerow(["Complaint", "Received", "Device", "Event type", "Description", "Codes"])
        for number in range(1, reports + 1):
            event = _event(rng)
            received = LAST_DAY + timedelta(number // 2)
            device = DEVICES[event.device].title()
            terms = "; ".join(dict.fromkeys([*event.device_terms, *event.patient_terms]))
            writer.writerow([f"C-{number:04}", received, device, event.event_type, event.narrative.capitalize(), terms])
    return path


# For each product: its units in the first month, their growth a month, and its complaints for each 1,000 units.
_HISTORY = {"Infusion Pump": (9_000, 0.0, 4), "Glucose Meter": (5_000, 0.06, 3), "Catheter": (4_000, 0.0, 3)}
_HISTORY_MONTHS = 24
_CRACKED = "Infusion Pump"  # whose housings begin to crack in the last three months
_CRACKS = (1, 3)  # for each 1,000 units, before and then


def _chance_count(mean: float, rng: random.Random) -> int:
    """Draws how many events there are, where they come independently."""
    count = 0
    while (mean := mean - rng.expovariate(1)) > 0:
        count += 1
    return count


def _month_of_history(product: str, first_day: date, is_late: bool, units: int, rng: random.Random) -> list[list[str]]:
    days = calendar.monthrange(first_day.year, first_day.month)[1]
    events = [_event(rng) for _ in range(_chance_count(_HISTORY[product][2] * units / 1000, rng))]
    cracks = _chance_count(_CRACKS[is_late] * units / 1000, rng) if product == _CRACKED else 0
    described = [(event.narrative.capitalize(), [*event.device_terms, *event.patient_terms]) for event in events]
    described += [("Synthetic report. The housing was cracked.", ["Crack", PATIENT_PROBLEMS[0].term])] * cracks
    rows = []
    for text, terms in described:
        received = first_day + timedelta(rng.randrange(days))
        coded = "; ".join(term for term in dict.fromkeys(terms) if term != UNMAPPED_TERM)
        rows.append([str(received), product, text, coded])
    return rows


def write_history(path: Path, sales: Path, seed: int = 2) -> Path:
    """Writes two years of coded complaints on three products, and the units that were sold.

    One product's cracks triple in the last three months. Another's complaints grow, but only as fast as its sales.
    """
    rng = random.Random(seed)
    complaints = []
    sold = []
    for month in range(_HISTORY_MONTHS):
        year, number = divmod(LAST_DAY.year * 12 + LAST_DAY.month - _HISTORY_MONTHS + month, 12)
        first_day = date(year, number + 1, 1)
        for product, (start, growth, _) in _HISTORY.items():
            units = int(round(start * (1 + growth) ** month * rng.uniform(0.95, 1.05), -1))
            sold.append([product, f"{first_day:%Y-%m}", str(units)])
            complaints += _month_of_history(product, first_day, month >= _HISTORY_MONTHS - 3, units, rng)
    numbered = [[f"H-{number:04}", *row] for number, row in enumerate(sorted(complaints), 1)]
    tables = {
        path: [["Complaint", "Received", "Product", "Description", "Codes"], *numbered],
        sales: [["Product", "Month", "Units"], *sold],
    }
    for target, rows in tables.items():
        with target.open("w", encoding="utf-8", newline="") as file:
            csv.writer(file).writerows(rows)
    return path
