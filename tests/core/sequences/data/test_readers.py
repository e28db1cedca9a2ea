import gzip

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from core.errors import InputError
from core.sequences.data.entries import Entry, parse_sequence
from core.sequences.data.readers import read_sequences

SQUARES, SIGNS = (1, 4, 9, 16), (1, -1, 0, 1)


@pytest.fixture
def read(tmp_path):
    def read(content, name="mine.txt"):
        (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return read_sequences(tmp_path / name)

    return read


@pytest.mark.parametrize(
    "text",
    [
        "1, -4, ?, 25",
        "1,−4,?,25,",
        "1 -4 ? 25 ...",
        "[1, -4, _, 25, …]",
        "{1; -4; ?; +25}",
        " (1, - 4, ?, 25.) ",
        "a(n) = 1, -4, ?, 25...",
        "A000001 ,1,-4,?,25,",
        "1,\n-4,\n?,\n25\n",
        "1\xa0-4\xa0?\xa025",
    ],
)
def test_typed_lists(text):
    assert parse_sequence(text).terms == (1, -4, None, 25)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "no terms"),
        ("1, 2.5, 3", "'2.5' is not a whole number"),
        ("1, 1.25E+05", "'1.25E"),
        ("x, 2, 3", "'x'"),
        ("one 2 3", "'one'"),
        ("1, 2, ..., 9", r"'\.\.\.'"),
        ("1,,3", "write \\? for a gap"),
        (",,1,,3", "write \\? for a gap"),
        ("512, 1,536, 4,608", "thousands"),
        ("1.000; 2.000", "'1.000'"),
        ("1 000 2 000", "'000'"),
        ("1, ٢", "not a whole number"),
        ("a" + " " * 500_000 + "1", "'a' is not"),
        ("1," * 1_000_002, "at most 1,000,000 terms"),
    ],
    ids=range(14),
)
def test_bad_typed_lists(text, message):
    with pytest.raises(InputError, match=message):
        parse_sequence(text)


def test_a_term_beyond_15_digits_ends_the_sequence():
    assert parse_sequence(f"1, {1 - 10**15}, {10**15}, 2") == Entry("", (1, 1 - 10**15), cut=True)
    assert parse_sequence("1, " + "9" * 5000) == Entry("", (1,), cut=True)


@settings(max_examples=100, derandomize=True, deadline=None)
@given(
    st.lists(st.none() | st.integers(1 - 10**15, 10**15 - 1), min_size=1),
    st.sampled_from([",", ", ", " ", ";", "\t"]),
    st.sampled_from(["{}", "[{}]", "{}..."]),
)
def test_any_typed_list_is_read_back(terms, separator, frame):
    text = frame.format(separator.join("?" if term is None else str(term) for term in terms))
    assert parse_sequence(text).terms == tuple(terms)


@pytest.mark.parametrize(
    "content",
    [
        "# OEIS\nA000290 ,1,4,9,16,\nA000001 ,1,-1,0,1,\n",
        gzip.compress(b"A000290 ,1,4,9,16,\nA000001 ,1,-1,0,1,\n", mtime=0),
        "\ufeffSaved in 2024\r\n\r\nA000290: 1 4 9 16\r\nA000001: 1 -1 0 1",
        'id,terms\nA000290,"1,4,9,16"\nA000001,"[1, -1, 0, 1]"\n',
        "Title\nID;Note;Sequence\nA000290;x;1,4,9,16\n;;\nA000001;y;1 -1 0 1\n",
        "id,a0,a1,a2,a3,a4\nA000290,1,4,9,16,\nA000001,1.0,-1.0,0.0,1.0,\n",
        "id\t0\t1\t2\t3\nA000290\t1\t4\t9\t16\nA000001\t1\t-1\t0\t1\n",
        ",0,1,2,3\nA000290,1,4,9,16\nA000001,1,-1,0,1\n",
        "sequence,t1,t2,t3,t4\nA000290,1,4,9,16\nA000001,1,-1,0,1\n",
        '"A000290","1","4","9","16"\n"A000001","1","-1","0","1"\n',
        "id,n,value\n"
        + "".join(f"A000290,{n},{term}\n" for n, term in enumerate(SQUARES))
        + "".join(f"A000001,{n},{term}\n" for n, term in enumerate(SIGNS)),
        "id,a,b,c,d\nA000290,1,4,9,16\nA000001,1,-1,0,1\nTotal,2,3,9,17\n",
        "A000290;1;4;9;16\nSubtotal;1;4;9;16\nA000001;1;-1;0;1\n\nGRAND TOTAL:;2;3;;17,0\n",
        "id,a,b,c,d,Total\nA000290,1,4,9,16,30\nA000001,1,-1,0,1,1\n",
        "%I A000290\n%S A000290 1,4,\n%T A000290 9,16\n%N A000290 Squares, 1,2,3\n\n"
        "%S A000001 1,1,0,1\n%V A000001 1,-1,0,1\n",
    ],
    ids=range(15),
)
def test_named_sequences(read, content):
    assert read(content) == [Entry("A000290", SQUARES), Entry("A000001", SIGNS)]


@pytest.mark.parametrize(
    "content",
    [
        "1,4,9,16\n1,-1,0,1",
        "t1;t2;t3;t4\n1;4;9;16;;\n1;−1;0;1;;\n",
        "terms\n1,4,9,16\n1,-1,0,1\n",
        "[\n[1, 4, 9, 16],\n[1, -1, 0, 1]\n]\n",
        "id,a,b,c,d\n7,1,4,9,16\n8,1,-1,0,1\n",
        ",0,1,2,3\n0,1,4,9,16\n1,1,-1,0,1\n",
        "data,1,4,9,16\nx,1,-1,0,1\n",
        "a10,a2,id,a1,a3,Remarks\n16,4,p,1,9,good\n1,-1,q,1,0,\n",
        "1.000e+00 4.000e+00 9.000e+00 1.600e+01\n1E+00 -1E+00 0E+00 1E+00\n",
        "my squares,1,4,9,16\nsigns,1,-1,0,1\n",
        "Saved 2024-01-02, page 1\n,1,4,9,16\n,1,-1,0,1",
        "id,terms\na,1,4,9,16\nb,1,-1,0,1\n",
        "id,terms\n7,1 4 9 16\n8,1 -1 0 1\n",
        "n;squares;signs\n1;1;1\n2;4;-1\n3;9;0\n4;16;1\n",
        "squares;signs;n\n1;1;1\n4;-1;2\n9;0;3\n16;1;4\n",
        ",n,squares,signs\n0,1,1,1\n1,2,4,-1\n2,3,9,0\n3,4,16,1\n",
        "index,a,b,c,d\n0,1,4,9,16\n1,1,-1,0,1\n",
        "id,w,x,y,z\n1,1,4,9,16\n2,1,-1,0,1\n",
    ],
)
def test_rows_of_terms(read, content):
    assert [entry.terms for entry in read(content)] == [SQUARES, SIGNS]


@pytest.mark.parametrize(
    "content",
    [
        "# Squares\n1 1\n2 4\n3 9\n4 16 # checked\n\n",
        "Table of n, a(n) for n = -1..2\n-1\t1\n0\t4\n1\t9\n2\t16\n",
        "n,a(n)\r\n0,1\r\n1,4\r\n2,9\r\n3,16\r\n",
        "id,value\n0,1\n1,4\n2,9\n3,16\n",
        "Table 1\n\n1 1\n2 4\n3 9\n4 16\nTotal 30\n",
        "squares\n1\n4\n9\n16\n",
    ],
)
def test_one_term_on_each_line(read, content):
    assert read(content, "b000290.txt") == [Entry("A000290", SQUARES)]


def test_a_sequence_may_be_named_like_a_summary(read):
    assert [entry.name for entry in read("total: 1 2 3\nmax,3,2,1\nsum: 1 3 6\n")] == ["total", "max", "sum"]


def test_labels_and_long_terms_in_files(read):
    assert read("id,terms,Prime,finite\np,2 3 5,1,\n") == [Entry("p", (2, 3, 5), labels={"prime": 1})]
    assert read(f"0 1\n1 {10**15}\n2 3\n") == [Entry("mine", (1,), cut=True)]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("# c\nA000001 ,1,2,3,\nA000002 ,1,two,3,\n", "line 3: 'two'"),
        ("A000001 ,1,x,y,\nA000002 ,1,2,3,\n", "line 1: 'x'"),
        ("1,x,3,4\n1,2,3,4\n", "line 1: 'x'"),
        ("first,1,x,3,4\nsecond,1,2,3,4\n", "line 1: 'x'"),
        ("1.5,2.5,3.5\n1,2,3\n", "line 1: '1.5'"),
        ("1,2,3\n,2,3,4\n4,5,6\n", "line 2: a term is missing"),
        ("id,a,b,c,d\nx,,2,3,4\n", "line 2: a term is missing"),
        ("1,2,3\n4,5,6\nthe end\n", "line 3"),
        ("A000001 ,1,2,3,\nA000002 ,1,2,3,\nA000003\n", "line 3: there are no terms"),
        ("0 1\n1 2\n3 4\n", "line 3: the index '3'"),
        ("0 1\n1\n2 4\n3 5\n", "line 2: expected an index and a term"),
        ("0 1\n1 1.2E+15\n", "line 2: '1.2E"),
        ("%S A000001 1,2,\n%T A000001 3,x\n", "line 2: 'x'"),
        ("%S A000001 1,2,\n%T 3,4\n", "line 2: expected an A-number"),
        ("n,a,b\n1,1,1\n2,,8\n3,9,27\n", "line 4: the index '3'"),
        ("id,terms,prime\np,2 3 5,#DIV/0!\n", "line 2: prime is '#DIV/0!'"),
        ("1,2,3\nid,a,b\n4,5,6\n", "line 2: 'id'"),
        ("NaN,2,3\n1,2,3\n4,5,6\n", "line 1: 'NaN'"),
        ("1,2,3\n#DIV/0!,2,3\n", "line 2: '#DIV/0!'"),
        ('1,2,"1,600"\n', "line 1: the comma in"),
        ("fib 1, 1, 2, 3, 5\n", "line 1: 'fib 1'"),
        ("0 x\n1 2\n2 3\n", "line 1: 'x'"),
        ("first,1.5,2.5\nsecond,1,2,3\n", "line 1"),
        ("n/a 0\n1 1\n2 4\n", "line 1: 'n/a'"),
        ("# c\nO 0\n1 1\n2 4\n", "line 2: 'O 0' is a row with a bad term"),
        ("NaN\n1\n4\n", "line 1: 'NaN'"),
        ("a,x,y,4\nb,1,2,3\n", "line 1: 'a,x,y,4' is a row with a bad term"),
        ("a,1,2,3\nb,3,4,5\nMean,2,3,4\n\n", "line 3: 'Mean' may sum up the rows above"),
        ("Only words here\n", "holds no sequences"),
        ("", "holds no sequences"),
        (b"PAR1 and no more", "cannot read"),
    ],
)
def test_malformed_files(read, content, message):
    with pytest.raises(InputError, match=message):
        read(content)


def test_parquet_from_elsewhere(tmp_path):
    path = tmp_path / "table"
    pq.write_table(
        pa.table({"id": [7, 8], "terms": [[1, None, 3], [1, 10**15, 2]], "prime": [1, None]}), path
    )
    assert read_sequences(path) == [Entry("7", (1, None, 3), labels={"prime": 1}), Entry("8", (1,), cut=True)]
    pq.write_table(pa.table({"terms": [[1.5]]}), path)
    with pytest.raises(InputError, match="cannot read"):
        read_sequences(path)
