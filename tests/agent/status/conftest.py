import pytest

from tests.agent.status.parts import Status


@pytest.fixture(autouse=True)
def _empty_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)  # settings are also read from files under it


@pytest.fixture
def serve(world):
    return lambda *arguments, **options: world.keep(Status(*arguments, **options))
