"""The words for FDA's codes of a device's operator, so that every format gives the same text."""

_CLINICIANS = (
    "other health care professional, audiologist, dental hygienist, dietician, emergency medical technician, "
    "medical technologist, nuclear medicine technologist, occupational therapist, paramedic, pharmacist, "
    "phlebotomist, physical therapist, physician assistant, radiologic technologist, respiratory therapist, "
    "speech therapist, dentist"
)
_CARERS = (
    "other caregivers, dental assistant, home health aide, medical assistant, nursing assistant, patient, "
    "patient family member or friend, personal care assistant"
)
_SERVICE = (
    "service and testing personnel, biomedical engineer, hospital service technician, "
    "medical equipment company technician/representative, physicist, service personnel"
)
_NUMBERED = {
    0: "other, physician, nurse, non-healthcare professional",
    100: _CLINICIANS,
    300: _CARERS,
    400: _SERVICE,
    499: "device unattended, risk manager, administrator",
    600: "attorney",
    999: "unknown",
}

OPERATORS = {
    "0HP": "health professional",
    "0LP": "lay user/patient",
    "UNK": "unknown",
    "NA": "not applicable",
    "NI": "no information",
    "*": "invalid data",
    **{
        form: word
        for first, words in _NUMBERED.items()
        for number, word in enumerate(words.split(", "), first)
        for form in (str(number), f"{number:03}")
    },
}
