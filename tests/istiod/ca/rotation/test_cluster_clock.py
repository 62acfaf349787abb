"""In a cluster, one wrong clock does not get into the numbers that order revocation lists."""

import json
import time

import pytest

from meshpass_istiod.ca.revocation.revocation_list import PLACE
from meshpass_istiod.ca.steady_clock import SteadyClock
from tests.support import chart, pki
from tests.support.clock import FakeClock
from tests.support.cluster import Cluster, ClusterIstiod, core
from tests.support.programs import run
from tests.support.stepped_clock import SteppedClock

WEEK = 7 * pki.DAY
AHEAD = 600  # within the life of the API server's certificate


@pytest.mark.parametrize("errors", [(WEEK, 0, 0), (-WEEK, 0, 0), (0, WEEK, 0), (0, 0, -WEEK)])
def test_two_clocks_outvote_the_third(errors):
    clock = FakeClock()
    true = clock.now() - errors[0]
    steady = SteadyClock(clock, lambda: clock.elapsed)
    steady.cluster_time = lambda: true + errors[1]
    steady.resume_from(true + errors[2])  # behind, as after a restore

    assert steady.ordering_time() == pytest.approx(true, abs=1)


@pytest.mark.system
def test_neither_the_operators_clock_nor_istiods_at_its_start_gives_the_serial(world):
    cluster, clock = Cluster(world), SteppedClock(world.folder)
    clock.set(AHEAD)
    folder = world.new_folder("istiod")
    istiod = world.keep(ClusterIstiod(folder, cluster, **clock.variables)).start().ready()

    def serial():
        stored = cluster.get(PLACE.kind.path(chart.HOME, PLACE.name))
        return json.loads(stored["data"][PLACE.key]).get("serial", 0) / 1000

    by_hand = json.dumps({"version": 1, "revoked": {"spiffe://cluster.local/ns/a/sa/a": "then"}})
    cluster.apply(core("ConfigMap", PLACE.name, chart.HOME, data={PLACE.key: by_hand}))
    assert istiod.until(serial) < time.time() + AHEAD / 2

    clock.set(0)
    istiod.stop()
    istiod.start().ready()
    (world.folder / "operator").mkdir()
    own = SteppedClock(world.folder / "operator")
    own.set(AHEAD)
    variables, before = {name: str(value) for name, value in own.variables.items()}, serial()
    revoke = (
        "ca",
        "revoke",
        "--identity",
        str(pki.WEB),
        "--force",
        "--kubeconfig",
        cluster.kubeconfig,
    )
    done = run("meshpass", *revoke, variables=variables)

    assert before < serial() < time.time() + AHEAD / 2, done
