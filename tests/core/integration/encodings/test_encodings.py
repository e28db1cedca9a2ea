"""One suite for every encoding."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from core.errors import InputError
from core.integration.batches import spell_out
from core.integration.encodings.base import END
from core.integration.encodings.table import ENCODINGS
from core.integration.expressions.tree import ARITY

every_encoding = pytest.mark.parametrize("encoding", ENCODINGS.values(), ids=ENCODINGS)


def round_trip(encoding, tokens):
    ids, values, _ = spell_out([*tokens, None], encoding)
    assert 0 <= ids.min() <= ids.max() < encoding.size
    return encoding.decode(ids.tolist(), values.tolist())


@every_encoding
@settings(max_examples=40, derandomize=True, deadline=None)
@given(data=st.data())
def test_tokens_survive_a_round_trip(encoding, data):
    numbers = st.integers(-encoding.largest, encoding.largest)
    tokens = data.draw(st.lists(numbers | st.sampled_from(list(ARITY))))
    assert round_trip(encoding, tokens) == tokens


@every_encoding
def test_every_coefficient_of_the_corpus_and_the_largest_numbers_can_be_written(encoding):
    numbers = [*range(-3000, 3001), encoding.largest, -encoding.largest]
    assert round_trip(encoding, numbers) == numbers


@every_encoding
def test_a_larger_number_is_refused(encoding):
    with pytest.raises(InputError, match="too large"):
        encoding.encode(-encoding.largest - 1)


@every_encoding
def test_decoding_stops_at_the_end(encoding):
    assert encoding.decode([*encoding.encode("x"), END, *encoding.encode(7)], [0] * 4) == ["x"]


@pytest.mark.parametrize("name", [name for name, encoding in ENCODINGS.items() if encoding.tails])
def test_misspelt_numbers_are_no_answer(name):
    encoding = ENCODINGS[name]
    (x,), (sign, digit) = encoding.encode("x"), encoding.encode(7)
    for ids in ([sign], [digit], [x, digit], [sign, x], [sign, sign, digit]):
        assert encoding.decode(ids, [0] * 3) is None


def test_the_spellings():
    spellings = {name: encoding.spell(-2048) for name, encoding in ENCODINGS.items()}
    assert spellings == {
        "token": (952, ()),
        "value": (0, ()),
        "digits": (1, [2, 0, 4, 8]),
        "base1000": (1, [2, 48]),
        "units_first": (1, [8, 4, 0, 2]),
    }
