import pytest

from studies.reads.meaning import meaning


@pytest.mark.parametrize(
    ("name", "one", "other"),
    [
        ("a.py", "x = f(1,2)", "# Why.\r\nx = f(\r\n    1,\r\n    2,\r\n)  # So.\r\n"),
        ("a.py", "x = 'a'", '\ufeffx = "a"'),
        ("a.yaml", "a: {b: 1}", "# Why.\na:\n  b: 1\n"),
        ("a.json", '{"a":[1]}', '{\n "a": [ 1 ]\n}'),
        ("a.toml", "a=1", "# Why.\na = 1"),
        ("a.sh", "python a.py", "# Don't.\n\npython a.py\n"),
    ],
)
def test_comments_and_layout_do_not_count(name, one, other):
    assert meaning(name, one.encode()) == meaning(name, other.encode())


@pytest.mark.parametrize(
    ("name", "one", "other"),
    [
        ("a.py", "x = 1", "x = 1.0"),
        ("a.py", '"""--lr [default: 1]"""', '"""--lr [default: 2]"""'),
        ("a.py", "x = (", "x = ["),
        ("a.yaml", "a: 1e-3", "a: '1e-3'"),
        ("a.yaml", "a: 1\nb: 2", "b: 2\na: 1"),
        ("a.yaml", "# @package _global_\na: 1", "# @package model\na: 1"),
        ("a.yaml", "a: |\n  # one", "a: |\n  # two"),
        ("a.json", '{"a": 1, "b": 2}', '{"b": 2, "a": 1}'),
        ("a.json", '{"a": 1}', '[["a", 1]]'),
        ("a.json", '{"a": 1}\n{"a": 2}', '{"a": 1}\n{"a": 3}'),
        ("a.sh", "cat <<E\n# one\nE", "cat <<E\n# two\nE"),
        ("a.sh", "echo 'a\n# one\n'", "echo 'a\n# two\n'"),
        ("a.sh", "a \\\n b", "a \\\n# x\n b"),
        ("a.sh", "#!/bin/sh\na", "#!/bin/bash\na"),
    ],
)
def test_all_that_a_program_can_tell_apart_counts(name, one, other):
    assert meaning(name, one.encode()) != meaning(name, other.encode())
