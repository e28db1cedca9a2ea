import gzip
from math import comb, factorial

import pytest
import sympy
from hypothesis import given, settings
from hypothesis import strategies as st

from core.sequences.findings import by_matches, by_rule, matches
from core.sequences.holonomic import PRIME, fill_holonomic

APERY = [sum((comb(n, k) * comb(n + k, k)) ** 2 for k in range(n + 1)) for n in range(20)]


@pytest.mark.parametrize(
    ("terms", "rule", "found"),
    [
        ([1, 2, 4, 8, 16, 32], "a(n) = 2*a(n-1)", [64, 128]),
        ([1, 1, 2, 6, 24, 120, 720], "a(n) = n*a(n-1)", [5040, 40320]),
        ([1, 1, 2, 5, 14, 42, 132, None, 1430], "(n + 1)*a(n) = (4*n - 2)*a(n-1)", [429, 4862, 16796]),
        (
            [1, 0, 1, 2, 9, 44, 265, 1854, 14833, 133496],
            "a(n) = (n - 1)*a(n-1) + (n - 1)*a(n-2)",
            [1334961, 14684570],
        ),
        ([7, 1, 2, 6, 24, 120, 720, 5040, 40320], "a(n) = n*a(n-1) for n >= 2", [362880, 3628800]),
        ([256, 128, 64, 32, 16], "2*a(n) = a(n-1)", [8, 4]),
        ([0, 1, 3, None, 10, 15], "a(n) = 1/2*n^2 + 1/2*n", [6, 21, 28]),
        ([2, 3, 5, 7, 11], "a(n) = prime(n)", [13, 17]),
        ([11, 13, None, 19, 23], "a(n) = prime(n + 4)", [17, 29, 31]),
        ([3, 5, 9, 13, 21, 25], "a(n) = 2*prime(n) - 1", [33, 37]),
    ],
)
def test_a_rule_fills_and_continues(terms, rule, found):
    *rows, last = by_rule(terms, 2)
    assert (last.value, [int(row.value) for row in rows]) == (rule, found)


@pytest.mark.parametrize(
    "terms",
    [
        [1, 1, 2, 6, 24],
        [1, 1, 2, 6, 24, 120, 721],
        [16, 8, 4, 2, 1],
        [0] * 20 + [1, 0],
        [1] * 7 + [2] * 9 + [3],
        [int(sympy.totient(n)) for n in range(1, 300)],
    ],
)
def test_no_rule_is_claimed_without_evidence(terms):
    assert by_rule(terms, 2) == []


@pytest.mark.parametrize("whole", [APERY, [factorial(4 * n) // factorial(n) ** 4 for n in range(20)]])
def test_terms_larger_than_the_prime(whole):
    assert sympy.isprime(PRIME)
    assert fill_holonomic([*whole[:18], None, None])[1] == whole


@settings(max_examples=40, derandomize=True, deadline=None)
@given(st.lists(st.tuples(*[st.integers(1, 9)] * 3), min_size=1, max_size=3))
def test_any_small_recurrence_is_continued(rows):
    terms = [first for first, _, _ in rows]
    for n in range(len(rows), 20):
        terms.append(sum((a * n + b) * terms[-lag] for lag, (_, a, b) in enumerate(rows, 1)))
    assert fill_holonomic([*terms[:16], *[None] * 4])[1] == terms


BIG = 10**20
STRIPPED = (
    f"# OEIS\nA000001 ,0,1,2,4,8,{BIG},\nA000002 ,1,2,4,7,11,16,\nA000003 ,-1,2,4,8,\nA000004 ,11,2,4,8,\n"
)


@pytest.mark.parametrize(
    "content", [STRIPPED.encode(), gzip.compress(STRIPPED.replace("\n", "\r\n").encode(), mtime=0)]
)
def test_matches_come_soonest_first_and_give_the_open_terms(content, tmp_path):
    (path := tmp_path / "stripped").write_bytes(content)
    terms = [1, None, 4, None]
    assert [row[:4] for row in by_matches(terms, 1, matches(terms, path))] == [
        ("gap", "2", "2", "A000002"),
        ("gap", "4", "7", "A000002"),
        ("next", "5", "11", "A000002"),
        ("match", "A000002", "11", "oeis"),
        ("match", "A000001", str(BIG), "oeis"),
    ]
    assert [match.name for match in matches([None, 1, 2, 4], path)] == ["A000001"]
    assert matches([8, 1, 2], path) == []


def test_any_file_of_sequences_can_be_searched(tmp_path):
    (path := tmp_path / "mine.csv").write_text('id,terms\n"cubes, from 0",0 1 8 27 64\nsquares,0 1 4 9\n')
    assert [match[1:] for match in matches([1, 8, 27], path)] == [(1, ["1", "8", "27", "64"])]
