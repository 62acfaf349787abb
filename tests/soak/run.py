"""One run: cause a round's faults, fix them, wait for the mesh, judge, and again."""

import time
from contextlib import ExitStack

from meshpass._internal.xds.on_demand.names import MARKER
from tests.soak import report
from tests.soak.convergence import await_convergence
from tests.soak.judge import Judge, clock
from tests.soak.mesh import Mesh
from tests.soak.traffic import Traffic
from tests.soak.usage import usage_in
from tests.support.waiting import until

_TICK = 0.4
_SHOWN = 5  # violations of a round


class Run:
    def __init__(self, world, seconds):
        self._mesh, self._seconds = Mesh(world, seconds), seconds
        self._traffic = world.keep(Traffic(self._mesh))
        self._records = {name: it.record for name, it in self._mesh.sidecars.items()}
        self._judge = Judge(self._records, self._mesh.applications)
        self._played, self._usages = [], []
        self._first_calls = 0  # that began during a fault

    def play(self, rounds):
        """Returns whether every rule held. The round that is under way at the end is finished."""
        if amiss := await_convergence(self._mesh):
            print(f"The mesh did not start: {amiss}")
            return False
        self._mesh.mount_roots()
        started = time.time()
        self._traffic.start_requests()
        until(lambda: self._traffic.first_calls, "a first call")
        self._usages.append(usage_in(self._mesh))
        for round_ in rounds:
            if not self._play_one(round_) or time.time() > started + self._seconds:
                break
            if amiss := self._return_to_on_demand():
                self._judge.violations.append(amiss)
                print(f"web did not start again: {amiss}")
                break
        print(f"\n{report.tables(self._judge.counts, self._played, self._usages)}\n")
        first_calls = self._traffic.first_calls
        print(f"Of {first_calls:,} first calls, {self._first_calls:,} began during faults.")
        print(f"Bad clients made {self._mesh.bad_connections:,} connections.")
        print(f"{len(self._judge.violations)} violations in {time.time() - started:.0f} s.")
        return not self._judge.violations

    def _play_one(self, round_):
        """Returns whether the mesh converged."""
        mesh, judge = self._mesh, self._judge
        print(f"{clock(time.time())} {round_}")
        violations, lapses = len(judge.violations), self._lapses()
        self._cause_and_fix(round_)
        fixed = time.time()
        if amiss := await_convergence(mesh):
            judge.violations.append(f"the mesh did not converge: {amiss}")
        else:
            took, has_lapse = time.time() - fixed, self._lapses() > lapses
            print(
                f"{clock(time.time())}   converged in {took:.1f} s{', after an expiry' * has_lapse}"
            )
            self._played.append(report.Played(round_, took, has_lapse))
            self._usages.append(usage_in(mesh))
            mesh.mount_roots()
        judge.weigh(self._traffic.take(), may_lapse=round_.hinders_signing)
        if found := judge.violations[violations:]:
            print(f"  {len(found)} VIOLATIONS, of which the first:", *found[:_SHOWN], sep="\n    ")
        return not amiss

    def _return_to_on_demand(self):
        """A sidecar that had no room for its copy holds everything, and makes no first calls."""
        if MARKER in (web := self._mesh.sidecars["web"]).clusters():
            return None
        web.restart()
        return await_convergence(self._mesh, of_sidecars_only=True)

    def _cause_and_fix(self, round_):
        mesh, chores = self._mesh, []
        with ExitStack() as faults:
            for pause, fault, target in round_.steps:
                time.sleep(pause)
                chores.append(faults.enter_context(fault.cause(mesh, target)))
            end, first_calls = time.monotonic() + round_.seconds, self._traffic.first_calls
            # Written during the faults and not again, so that a change which they lose stays lost.
            if mesh.is_api_server_up:
                mesh.rewrite()
            while (left := end - time.monotonic()) > 0:
                time.sleep(min(left, _TICK))
                for chore in filter(None, chores):
                    chore()
            self._first_calls += self._traffic.first_calls - first_calls
        if not mesh.is_api_server_up:
            mesh.await_api_server()
            mesh.rewrite()
        while mesh.to_delete:
            mesh.cluster.delete(mesh.to_delete.pop())

    def _lapses(self):
        return sum(len(record.lapses) for record in self._records.values())
