import pytest


@pytest.fixture
def lab(tmp_path):
    from tests.lab import Lab

    return Lab(tmp_path)
