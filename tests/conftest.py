import pytest


@pytest.fixture
def lab(tmp_path):
    from tests.lab import Lab

    return Lab(tmp_path)


@pytest.fixture(params=["overlay", "copies"])
def project(request, tmp_path):
    """A lab with a folder above it, under each kind of working folder."""
    from studies.execution.process import WITHOUT_SECCOMP
    from tests.lab import Lab

    (tmp_path / "project").mkdir()
    lab = Lab(tmp_path / "project")
    lab.environment[WITHOUT_SECCOMP] = "1" if request.param == "copies" else ""
    return lab
