import pytest
from servers import start_server


@pytest.fixture(scope="session")
def server():
    with start_server() as address:
        yield address


@pytest.fixture(autouse=True)
def _use_server(server, tmp_path, monkeypatch):
    monkeypatch.setenv("VERIFYOP_SERVER", server)
    monkeypatch.chdir(tmp_path)
