import gc

import pytest

from tests.agent.dns.rig import Rig


@pytest.fixture
async def rig(tmp_path, caplog):
    async with Rig(tmp_path) as made:
        yield made
    gc.collect(1)  # a task's unread exception is logged when the task is freed
    logged = caplog.get_records("call") + caplog.records
    assert not [record for record in logged if record.name == "asyncio"]


@pytest.fixture
async def outside(rig):
    return await rig.outside()


@pytest.fixture
async def proxy(rig, outside):
    return await rig.start(outside)


@pytest.fixture
def client(rig):
    return rig.client


@pytest.fixture(params=[False, True], ids=["udp", "tcp"])
def tcp(request):
    return request.param
