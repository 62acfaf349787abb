"""Starts the identity, and what hands it out: the files, SDS and the Workload API."""

from meshpass._internal.files import MIB
from meshpass_agent import paths
from meshpass_agent.assembly import Assembly
from meshpass_agent.identity.keeper import IdentityKeeper
from meshpass_agent.identity.workload import WorkloadIdentity
from meshpass_agent.local_servers import serving_socket
from meshpass_agent.sds.catalog import Catalog
from meshpass_agent.sds.file_secrets import FileSecrets
from meshpass_agent.sds.service import SecretService
from meshpass_agent.sockets import is_live
from meshpass_agent.workload_api.service import WorkloadApi

_MAX_REQUEST_BYTES = 4 * MIB


async def start_certificate_half(parts: Assembly) -> IdentityKeeper:
    identity = IdentityKeeper(parts.plan, parts.store, parts.clock)
    if parts.plan.external_sds:
        socket = parts.plan.config.workload_socket
        absent = f"no external SDS server listens on {socket}"
        parts.checks.append(lambda: None if is_live(socket) else absent)
    else:
        parts.checks.append(identity.workload.why_unready)
        _write_files(parts, identity.workload)
    parts.run(identity.run())
    await _serve_secrets(parts, identity.workload)
    return identity


def _write_files(parts: Assembly, workload: WorkloadIdentity) -> None:
    config = parts.plan.config
    if not config.consumers.output:
        return
    from meshpass_agent.cert_files.reload import Reloader
    from meshpass_agent.cert_files.writer import CertFileWriter

    writer = CertFileWriter(config.consumers.output, config, workload.served, parts.clock)
    reloader = Reloader(config.consumers, writer.written)
    parts.checks.append(writer.why_unready)
    parts.run(writer.run(), reloader.run())


async def _serve_secrets(parts: Assembly, workload: WorkloadIdentity) -> None:
    config = parts.plan.config
    pkcs8, private = config.identity.pkcs8, [paths.TOKEN, config.store_path]
    files = FileSecrets(config.consumers.file_secret_folders, private, pkcs8=pkcs8)
    catalog = Catalog(workload.served, files, pkcs8=pkcs8)
    parts.run(catalog.run())
    path, services = paths.FILES_SOCKET, [SecretService(catalog).add_to]
    if not parts.plan.external_sds:
        path = config.workload_socket
        services.append(WorkloadApi(workload.served).add_to)
    setting = "the working directory"
    await parts.hold(
        serving_socket(path, setting, parts.socket_access, _MAX_REQUEST_BYTES, *services)
    )
