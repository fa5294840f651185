"""A fast path for rows that score every label in the same order: no dict and no key is ever built for them."""

import struct
from collections.abc import Sequence
from typing import Annotated, Any

import msgspec
import numpy as np

Probability = Annotated[float, msgspec.Meta(ge=0, le=1)]


class DenseDecoder:
    """Decodes `line_type` with a field for each code in place of the dicts. Any other row raises, as bad JSON does."""

    def __init__(self, line_type: type, codes: Sequence[str], labels: Sequence[str], dense_uncertainties: bool) -> None:
        self.names = {code: f"c{number}" for number, code in enumerate(codes)}
        options: dict[str, Any] = {"rename": {name: code for code, name in self.names.items()}, "gc": False}

        def by_code(kind: Any) -> type:
            fields = [(name, kind) for name in self.names.values()]
            return msgspec.defstruct("ByCode", fields, forbid_unknown_fields=True, **options)

        fields: list[Any] = [("scores", by_code(Probability) | None, None)]
        if dense_uncertainties:
            fields.append(("uncertainties", by_code(float) | None, None))
        self.decoder = msgspec.json.Decoder(msgspec.defstruct("DenseLine", fields, bases=(line_type,)))
        position = {code: number for number, code in enumerate(codes)}
        self.order = np.array([position[label] for label in labels])
        self.pack = struct.Struct(f"{len(codes)}d").pack

    def decode(self, text: bytes) -> Any:
        """Returns the line, with `scores` as an array in the labels' order, and only the `uncertainties` in use."""
        line: Any = self.decoder.decode(text)
        if line.scores is not None:
            line.scores = np.frombuffer(self.pack(*msgspec.structs.astuple(line.scores)))[self.order]
        stated = line.uncertainties
        if isinstance(stated, msgspec.Struct):
            wanted = [code for code in line.predictions or () if code in self.names] or list(self.names)[:1]
            line.uncertainties = {code: getattr(stated, self.names[code]) for code in wanted}
        return line
