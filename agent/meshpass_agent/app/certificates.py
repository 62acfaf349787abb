"""Starts the identity, and what hands it out: the files, SDS and the Workload API."""

from collections.abc import Callable
from functools import partial

from meshpass._internal.clock import Clock
from meshpass._internal.expiry import ExpiryMonitor
from meshpass._internal.files import MIB
from meshpass._internal.scope import Scope
from meshpass._internal.sidecar import paths
from meshpass_agent.identity.expiries import authority_expiries, export_expiring
from meshpass_agent.identity.keeper import IdentityKeeper
from meshpass_agent.net.local_servers import serving_by_user
from meshpass_agent.net.sockets import OWNER_ONLY, is_live, make_folder_for
from meshpass_agent.plan.start_plan import StartPlan
from meshpass_agent.runtime.store import Store
from meshpass_agent.sds.catalog import SecretCatalog
from meshpass_agent.sds.file_secrets import FileSecrets, file_expiries
from meshpass_agent.sds.service import SecretService
from meshpass_agent.workload_api.jwt_service import JwtWorkloadApi
from meshpass_agent.workload_api.revocations import RevocationService
from meshpass_agent.workload_api.service import WorkloadApi

_MAX_REQUEST_BYTES = 4 * MIB

ReadinessCheck = Callable[[], str | None]  # returns why the agent is not ready


async def start_certificates(
    scope: Scope, plan: StartPlan, store: Store, expiry: ExpiryMonitor, clock: Clock
) -> tuple[IdentityKeeper, list[ReadinessCheck]]:
    """Returns the identity, and the checks that must pass before the agent is ready."""
    identity = IdentityKeeper(plan, store, clock)
    if plan.external_sds:
        socket = plan.config.workload_socket
        absent = f"no external SDS server listens on {socket}"
        checks: list[ReadinessCheck] = [lambda: None if is_live(socket) else absent]
    else:
        checks = [identity.workload.why_unready]
        if plan.config.consumers.output:
            from meshpass_agent.app.output_files import write_files

            checks.append(write_files(scope, plan, identity, store, clock).writer.why_unready)
    expiry.add(lambda: authority_expiries(identity.workload.served.value))
    export_expiring(expiry)
    scope.run(identity.run(), expiry.run())
    await _serve_secrets(scope, plan, identity, expiry)
    return identity, checks


async def _serve_secrets(
    scope: Scope, plan: StartPlan, identity: IdentityKeeper, expiry: ExpiryMonitor
) -> None:
    config, workload, propagation = plan.config, identity.workload, identity.propagation
    pkcs8, private = bool(config.identity.pkcs8), [paths.TOKEN, config.store_path]
    files = FileSecrets(config.consumers.file_secret_folders, private, pkcs8=pkcs8)
    catalog = SecretCatalog(workload.served, files, pkcs8=pkcs8)
    scope.run(catalog.run())
    if config.flags.type == "router":
        expiry.add(lambda: file_expiries(catalog.secrets.value))
    secrets = SecretService(catalog)
    propagation.checks.append(lambda _: secrets.why_behind())
    path, access, for_all = paths.FILES_SOCKET, OWNER_ONLY, []
    if not plan.external_sds:
        path, access = config.workload_socket, config.socket_access
        for_all.append((api := WorkloadApi(workload.served)).add_to)
        for_all.append(JwtWorkloadApi(identity).add_to)
        for_all.append(RevocationService(identity.revocations.state).add_to)
        seconds = config.consumers.prompt_reload_time
        propagation.silent_consumers.append(
            lambda: seconds if api.is_in_use or secrets.has_been_fetched else 0
        )
    setting = "the working directory"
    make_folder_for(access, path.parent, setting)
    await scope.hold(
        serving_by_user(
            path,
            setting,
            access,
            _MAX_REQUEST_BYTES,
            for_own_user=[*for_all, partial(secrets.add_to, serves_files=True)],
            for_others=[*for_all, partial(secrets.add_to, serves_files=False)],
        )
    )
