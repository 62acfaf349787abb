"""Serves SDS and the Workload API for `meshpass-agent certs --socket`."""

from functools import partial
from pathlib import Path

from meshpass._internal.files import MIB
from meshpass._internal.scope import Scope
from meshpass_agent.identity.keeper import IdentityKeeper
from meshpass_agent.net.local_servers import serving_socket
from meshpass_agent.net.sockets import binding_alone_in, make_folder_for, verify_free
from meshpass_agent.sds.catalog import SecretCatalog
from meshpass_agent.sds.file_secrets import FileSecrets
from meshpass_agent.sds.service import SecretService
from meshpass_agent.settings.configuration import Configuration
from meshpass_agent.workload_api.jwt_service import JwtWorkloadApi
from meshpass_agent.workload_api.revocations import RevocationService
from meshpass_agent.workload_api.service import WorkloadApi

_MAX_REQUEST_BYTES = 4 * MIB


async def serve_socket(
    scope: Scope, path: Path, config: Configuration, identity: IdentityKeeper
) -> None:
    """It serves the identity alone, and no `file-` secrets, so all callers get the same."""
    served, propagation = identity.workload.served, identity.propagation
    pkcs8 = bool(config.identity.pkcs8)
    catalog = SecretCatalog(served, FileSecrets((), [], pkcs8=pkcs8), pkcs8=pkcs8)
    scope.run(catalog.run())
    secrets, api = SecretService(catalog), WorkloadApi(served)
    propagation.checks.append(lambda _: secrets.why_behind())
    seconds = config.consumers.prompt_reload_time
    propagation.silent_consumers.append(
        lambda: seconds if api.is_in_use or secrets.has_been_fetched else 0
    )
    services = (
        api.add_to,
        JwtWorkloadApi(identity).add_to,
        RevocationService(identity.revocations.state).add_to,
        partial(secrets.add_to, serves_files=False),
    )
    make_folder_for(config.socket_access, path.parent, "--socket")
    async with binding_alone_in(path.parent):
        verify_free(path, "--socket")
        await scope.hold(
            serving_socket(path, "--socket", config.socket_access, _MAX_REQUEST_BYTES, *services)
        )
