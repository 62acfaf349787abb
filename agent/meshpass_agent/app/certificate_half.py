"""Starts the identity, and what hands it out: the files, SDS and the Workload API."""

from functools import partial

from meshpass._internal.files import MIB
from meshpass_agent import paths
from meshpass_agent.app.assembly import AgentAssembly
from meshpass_agent.identity.bundle_propagation import why_behind
from meshpass_agent.identity.expiries import authority_expiries, export_expiring
from meshpass_agent.identity.keeper import IdentityKeeper
from meshpass_agent.local_servers import serving_by_user
from meshpass_agent.sds.catalog import SecretCatalog
from meshpass_agent.sds.file_secrets import FileSecrets, file_expiries
from meshpass_agent.sds.service import SecretService
from meshpass_agent.sockets import OWNER_ONLY, is_live, make_folder_for
from meshpass_agent.workload_api.revocations import RevocationService
from meshpass_agent.workload_api.service import WorkloadApi

_MAX_REQUEST_BYTES = 4 * MIB


async def start_certificate_half(parts: AgentAssembly) -> IdentityKeeper:
    identity = IdentityKeeper(parts.plan, parts.store, parts.clock)
    if parts.plan.external_sds:
        socket = parts.plan.config.workload_socket
        absent = f"no external SDS server listens on {socket}"
        parts.checks.append(lambda: None if is_live(socket) else absent)
    else:
        parts.checks.append(identity.workload.why_unready)
        _write_files(parts, identity)
    parts.expiry.add(lambda: authority_expiries(identity.workload.served.value))
    export_expiring(parts.expiry)
    parts.run(identity.run(), parts.expiry.run())
    await _serve_secrets(parts, identity)
    return identity


def _write_files(parts: AgentAssembly, identity: IdentityKeeper) -> None:
    config, workload, propagation = parts.plan.config, identity.workload, identity.propagation
    if not config.consumers.output:
        return
    from meshpass_agent.cert_files.reload import Reloader
    from meshpass_agent.cert_files.writer import CertFileWriter

    writer = CertFileWriter(
        config.consumers.output, config, workload.served, identity.revocations.state, parts.clock
    )
    reloader = Reloader(config.consumers, writer.written)
    parts.checks.append(writer.why_unready)
    propagation.checks.append(
        lambda bundle: why_behind(writer.written.value, bundle, "OUTPUT_CERTS")
    )
    propagation.silent_consumers.append(lambda: True)
    parts.run(writer.run(), reloader.run())


async def _serve_secrets(parts: AgentAssembly, identity: IdentityKeeper) -> None:
    config, workload, propagation = parts.plan.config, identity.workload, identity.propagation
    pkcs8, private = config.identity.pkcs8, [paths.TOKEN, config.store_path]
    files = FileSecrets(config.consumers.file_secret_folders, private, pkcs8=pkcs8)
    catalog = SecretCatalog(workload.served, files, pkcs8=pkcs8)
    parts.run(catalog.run())
    if config.flags.type == "router":
        parts.expiry.add(lambda: file_expiries(catalog.secrets.value))
    secrets = SecretService(catalog)
    propagation.checks.append(lambda _: secrets.why_behind())
    path, access, for_all = paths.FILES_SOCKET, OWNER_ONLY, []
    if not parts.plan.external_sds:
        path, access = config.workload_socket, config.socket_access
        for_all.append((api := WorkloadApi(workload.served)).add_to)
        for_all.append(RevocationService(identity.revocations.state).add_to)
        propagation.silent_consumers.append(lambda: api.is_in_use or secrets.has_been_fetched)
    setting = "the working directory"
    make_folder_for(access, path.parent, setting)
    await parts.hold(
        serving_by_user(
            path,
            setting,
            access,
            _MAX_REQUEST_BYTES,
            for_own_user=[*for_all, partial(secrets.add_to, serves_files=True)],
            for_others=[*for_all, partial(secrets.add_to, serves_files=False)],
        )
    )
