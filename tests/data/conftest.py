import pytest

from gcnsearch import load_layout

from data.factories import LAYOUT, write_file


@pytest.fixture
def layout(tmp_path):
    """A layout of four named joints. Its file has a separate directory, so that no import detects it."""
    return load_layout(write_file(tmp_path / "layouts/four.yaml", LAYOUT))
