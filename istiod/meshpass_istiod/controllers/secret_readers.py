"""Finds the accounts that need their own permission for the Secrets of bound Gateways."""

from collections.abc import Iterable

from meshpass._internal.spiffe_id import SpiffeId
from meshpass_istiod.config.resources import Key
from meshpass_istiod.controllers.services import Services
from meshpass_istiod.ir.credential_names import CredentialPlace, checked_credential
from meshpass_istiod.translate.gateway_api.served_gateways import ServedGateway

# By a Gateway and a granted SDS name: each account, with the SDS name under which it asks.
SecretReaders = dict[tuple[Key, str], list[tuple[SpiffeId, str]]]


def secret_readers(
    gateways: Iterable[ServedGateway], services: Services, trust_domain: str
) -> SecretReaders:
    """Only a Secret of the Gateway's own namespace needs a permission."""
    found: SecretReaders = {}
    for gateway in gateways:
        namespace = gateway.key.namespace
        names = (host.partition(".")[0] for host in gateway.bound_hosts)
        bound = filter(None, (services.get(namespace, name) for name in names))
        accounts = {pod.service_account for x in bound for pod in services.pods_of(namespace, x)}
        readers = [SpiffeId(trust_domain, namespace, account) for account in sorted(accounts)]
        for item in gateway.certificates if readers else ():
            place = CredentialPlace.named(item.credential, namespace)
            if not (item.fault or place.is_config_map) and place.namespace == namespace:
                checked = checked_credential(item.credential, namespace)
                name = item.sds_name.replace(item.credential, checked)
                found[gateway.key, item.sds_name] = [(reader, name) for reader in readers]
    return found
