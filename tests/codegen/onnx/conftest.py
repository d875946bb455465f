import pytest
from graphs import Graph


@pytest.fixture
def graph(tmp_path):
    return Graph(tmp_path)
