import pytest

from browsing import CHROMIUM, Folder, Visitor, chromium, fill


@pytest.fixture(scope="session")
def browser():
    if not CHROMIUM:
        pytest.skip("there is no Chromium")
    with chromium() as started:
        yield started


@pytest.fixture
def folder():
    with Folder() as made:
        yield made


@pytest.fixture(scope="session")
def library():
    """A server with 60 problems of made-up times. `long_job` has 260 trials."""
    with Folder() as folder:
        long_job = fill(folder, problems=60, trials=260)
        server = folder.serve()
        server.long_job = long_job
        yield server


@pytest.fixture
def visit(browser):
    """Opens tabs. The test fails if one logged an error, or asked another origin for anything."""
    visitors = []

    def start(server, **options):
        visitors.append(Visitor(browser, server, **options))
        return visitors[-1]

    yield start
    faults = [fault for visitor in visitors for fault in visitor.faults]
    for visitor in visitors:
        visitor.close()
    assert faults == []
