"""Starts what writes the certificate files, and what tells their readers of each change."""

from typing import NamedTuple

from meshpass._internal.clock import Clock
from meshpass._internal.errors import MeshpassError
from meshpass._internal.scope import Scope
from meshpass._internal.tasks import first_of
from meshpass_agent.cert_files.readers import FileReaders, reload_seconds
from meshpass_agent.cert_files.reload import Reloader
from meshpass_agent.cert_files.writer import CertFileWriter
from meshpass_agent.identity.bundle_propagation import BundlePropagation, why_behind
from meshpass_agent.identity.keeper import IdentityKeeper
from meshpass_agent.plan.start_plan import StartPlan
from meshpass_agent.runtime.store import Store
from meshpass_agent.settings.identity import PROMPT_RELOAD_SECONDS


class OutputFiles(NamedTuple):
    """The running writer of the files, and their reload hook."""

    writer: CertFileWriter
    reloader: Reloader
    propagation: BundlePropagation

    async def until_reloaded(self) -> None:
        """Waits for the first run of the reload hook, if there is one, and raises its failure."""
        await first_of(
            self.reloader.loaded.wait_for(lambda files: files.pair),
            self.propagation.report.wait_for(lambda report: report.fault),
        )
        if fault := self.propagation.report.value.fault:
            raise MeshpassError(f"wrote the files, but {fault}")


def write_files(
    scope: Scope, plan: StartPlan, identity: IdentityKeeper, store: Store, clock: Clock
) -> OutputFiles:
    config, workload, propagation = plan.config, identity.workload, identity.propagation
    assert config.consumers.output is not None

    def seconds() -> float:
        is_proxyless = plan.node.metadata.get("GENERATOR") == "grpc"
        return reload_seconds(
            config, uses_grpc_bootstrap=is_proxyless or propagation.has_grpc_client
        )

    writer = CertFileWriter(
        config.consumers.output, config, workload.served, identity.revocations.state, clock
    )
    reloader = Reloader(config.consumers, writer.written, propagation.note_fault, clock)
    readers = FileReaders(
        reloader.loaded, seconds, store, clock, had_files=config.has_output_files()
    )
    propagation.checks += [
        lambda bundle: why_behind(writer.written.value, bundle, "OUTPUT_CERTS"),
        lambda bundle: why_behind(readers.timed, bundle, "the application"),
    ]
    propagation.readers_delay = readers.delay
    propagation.silent_consumers.append(lambda: min(seconds(), PROMPT_RELOAD_SECONDS))
    scope.run(writer.run(), reloader.run(), readers.run())
    return OutputFiles(writer, reloader, propagation)
