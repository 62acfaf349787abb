"""What a proxy says about itself. Only its identity is proven."""

from collections.abc import Mapping
from typing import Any, NamedTuple, Self

from google.protobuf.json_format import MessageToDict

from meshpass._internal.errors import MeshpassError
from meshpass._internal.spiffe_id import SpiffeId
from meshpass_istiod.authn.caller import Caller
from meshpass_istiod.config.fields import is_ip

_ID_FORM = "<sidecar or router>~<ip>~<name>.<namespace>~<domain>"


class BadNodeError(MeshpassError):
    """The node cannot be read."""


class ImpostorError(MeshpassError):
    """The node names another namespace or account than the caller's credential."""


class Node(NamedTuple):
    identity: SpiffeId
    name: str
    addresses: tuple[str, ...]
    claimed_labels: Mapping[str, str]
    captured: bool

    @classmethod
    def of(cls, message: Any, caller: Caller | None, trust_domain: str) -> Self:
        parts = message.id.split("~")
        if len(parts) != 4 or parts[0] not in ("sidecar", "router"):
            raise BadNodeError(f"the first request needs a node id of the form {_ID_FORM}")
        _, address, qualified_name, domain = parts
        metadata = _metadata_of(message)
        name, dot, namespace = qualified_name.rpartition(".")
        namespaces = [metadata.get("NAMESPACE") or domain.partition(".")[0], dot and namespace]
        account = metadata.get("SERVICE_ACCOUNT", "")
        identity = caller.identity if caller else _claimed(trust_domain, namespaces[0], account)
        _verify_claims(identity, namespaces, account)
        listed = [*str(metadata.get("INSTANCE_IPS", "")).split(","), address]
        addresses = tuple(dict.fromkeys(filter(is_ip, listed)))
        if not addresses:
            raise BadNodeError("the node has no IP address, in its id or in INSTANCE_IPS")
        labels = metadata.get("LABELS", {})
        if not isinstance(labels, dict) or not all(isinstance(v, str) for v in labels.values()):
            raise BadNodeError("the node's LABELS must map names to strings")
        return cls(
            identity,
            name=str(
                (caller and caller.pod) or metadata.get("WORKLOAD_ENTRY") or name or qualified_name
            ),
            addresses=addresses,
            claimed_labels=labels,
            captured=metadata.get("INTERCEPTION_MODE") != "NONE",
        )

    def __str__(self) -> str:
        return f"{self.name}.{self.identity.namespace}"


def _metadata_of(message: Any) -> dict[str, Any]:
    try:
        return MessageToDict(message.metadata)
    except ValueError as error:
        raise BadNodeError(f"the node's metadata cannot be read: {error}") from None


def _claimed(trust_domain: str, namespace: object, account: object) -> SpiffeId:
    try:
        return SpiffeId.of(trust_domain, str(namespace or "default"), str(account or "default"))
    except ValueError as error:
        raise BadNodeError(f"the node's namespace or account: {error}") from None


def _verify_claims(identity: SpiffeId, namespaces: list[object], account: object) -> None:
    for namespace in filter(None, namespaces):
        if namespace != identity.namespace:
            raise ImpostorError(f"the caller is {identity}, but its node is in {namespace!r}")
    if account and account != identity.service_account:
        raise ImpostorError(f"the caller is {identity}, but its node has the account {account!r}")
