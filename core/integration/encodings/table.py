"""The encodings, by the name that `config.encoding` gives."""

from core.integration.encodings.base import Encoding
from core.integration.encodings.base1000 import Base1000
from core.integration.encodings.digits import Digits
from core.integration.encodings.token import WholeNumbers
from core.integration.encodings.units_first import UnitsFirst
from core.integration.encodings.value import Values

ENCODINGS: dict[str, Encoding] = {
    "token": WholeNumbers(),
    "value": Values(),
    "digits": Digits(),
    "base1000": Base1000(),
    "units_first": UnitsFirst(),
}
