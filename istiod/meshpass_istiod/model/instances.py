"""Pods and WorkloadEntries, in one form."""

from collections.abc import Mapping, Set
from typing import NamedTuple, Self

from meshpass._internal.sidecar.workload_labels import WORKLOAD_NAME
from meshpass_istiod.config.common.workload_names import workload_behind
from meshpass_istiod.config.kinds import WORKLOAD_ENTRY
from meshpass_istiod.config.resources import ConfigResource, Key
from meshpass_istiod.config.workload_entry import WorkloadEntry, canonical_address
from meshpass_istiod.kube.objects import Pod
from meshpass_istiod.model.claims import NodeClaims
from meshpass_istiod.model.index import Index
from meshpass_istiod.model.kube_addresses import usable_address
from meshpass_istiod.model.services import Endpoint, Pairs, Workload, pairs_of

POD, ENTRY = "Pod", "WorkloadEntry"

GROUP = "istio.io/autoRegistrationGroup"  # the annotation that marks a registered entry
_TLS_MODE = "security.istio.io/tlsMode"


class Instance(NamedTuple):
    """One Pod or WorkloadEntry, with its addresses, service account and readiness."""

    workload: Workload
    addresses: tuple[str, ...]
    account: str = ""  # an entry need not name one
    has_sidecar: bool = False
    is_ready: bool = True
    weight: int = 1
    uid: str = ""  # only a pod has one
    node: str = ""
    name: str = ""  # of its workload, such as a Deployment. A lone Pod or entry has none

    @classmethod
    def of_pod(cls, namespace: str, pod: Pod, locality_of_node: str) -> Self:
        locality = _labelled_locality(pod.labels) or locality_of_node
        ports = tuple(sorted(pod.named_ports.items()))
        controller = workload_behind(*pod.controller, pod.labels) if pod.controller else ""
        return cls(
            Workload(namespace, pairs_of(pod.labels), locality, ports),
            tuple(filter(None, map(usable_address, pod.addresses))),
            pod.service_account,
            has_sidecar=pod.labels.get(_TLS_MODE) == "istio",
            is_ready=pod.is_ready and pod.deleted_at is None,
            uid=pod.uid,
            node=pod.node,
            name=pod.workload_name or pod.labels.get(WORKLOAD_NAME) or controller,
        )

    @classmethod
    def of_entry(cls, entry: ConfigResource[WorkloadEntry]) -> Self:
        spec, labels = entry.spec, entry.spec.labels | entry.labels
        locality = spec.locality or _labelled_locality(labels)
        ports = tuple(sorted(spec.ports.items()))
        return cls(
            Workload(entry.key.namespace, pairs_of(labels), locality, ports),
            (spec.address,),
            spec.service_account,
            has_sidecar=labels.get(_TLS_MODE, spec.service_account and "istio") == "istio",
            is_ready=entry.is_healthy,
            weight=spec.weight or 1,
            name=labels.get(WORKLOAD_NAME) or entry.annotations.get(GROUP, ""),
        )

    @property
    def owner(self) -> tuple[str, str]:
        """The namespace and the account."""
        return self.workload.namespace, self.account or "default"

    def is_pod_of(self, namespace: str) -> bool:
        """A slice that is written by hand can refer to any namespace's pod."""
        return bool(self.uid) and self.workload.namespace == namespace

    def endpoint(self, service_port: int, address: str, port: int) -> Endpoint:
        _, labels, locality, *_ = self.workload
        return Endpoint(
            service_port,
            address,
            port,
            labels,
            locality,
            self.weight,
            self.has_sidecar,
            node=self.node,
        )


def _labelled_locality(labels: Mapping[str, str]) -> str:
    """A label in Kubernetes cannot hold a slash, so dots stand in."""
    text = labels.get("topology.istio.io/locality") or labels.get("istio-locality", "")
    return text if "/" in text else text.replace(".", "/")


class ChangedWorkload(NamedTuple):
    """A Pod or WorkloadEntry that has come, gone or changed."""

    namespace: str
    name: str
    account: str


def may_concern(changed: Set[ChangedWorkload], claims: NodeClaims) -> bool:
    """Whether `workload_of` may now answer otherwise for this proxy."""
    _, namespace, account = claims.identity
    if claims.is_bound_to_pod:
        return any((namespace, claims.name, name) in changed for name in (account, ""))
    return any(item.namespace == namespace and item.account in (account, "") for item in changed)


class Instances:
    """Every Pod and WorkloadEntry, indexed by label, address and service account."""

    def __init__(self) -> None:
        self.by_key: dict[Key, Instance] = {}
        self._by_address: Index[str, Key] = Index()
        self._by_label: Index[tuple[str, tuple[str, str]], Key] = Index()
        self._by_owner: Index[tuple[str, str], Key] = Index()
        self._entries_by_workload: Index[Workload, Key] = Index()
        self._common_labels: dict[tuple[str, str], Pairs] = {}  # by owner, once asked for

    def put(self, key: Key, instance: Instance | None) -> None:
        if old := self.by_key.pop(key, None):
            self._common_labels.pop(old.owner, None)
        if instance:
            self.by_key[key] = instance
            self._common_labels.pop(instance.owner, None)
        labels = instance.workload.labels if instance else ()
        self._by_address.file(key, instance.addresses if instance else ())
        self._by_label.file(key, [(key.namespace, pair) for pair in labels])
        self._by_owner.file(key, [instance.owner] if instance else [])
        if key.kind == ENTRY:
            self._entries_by_workload.file(key, [instance.workload] if instance else [])

    def at(self, address: str) -> Set[Key]:
        return self._by_address[canonical_address(address)]

    def selected_by(self, namespace: str, selector: Pairs) -> list[Key]:
        """An empty selector selects nothing."""
        groups = [self._by_label[namespace, pair] for pair in selector]
        fewest = min(groups, key=len, default=frozenset[Key]())
        return [key for key in fewest if all(key in group for group in groups)]

    def entries_of(self, owner: tuple[str, str]) -> list[Key]:
        return [key for key in self._by_owner[owner] if key.kind == ENTRY]

    def is_entry(self, workload: Workload) -> bool:
        return bool(self._entries_by_workload[workload._replace(rival_labels=())])

    def workload_of(self, claims: NodeClaims) -> Workload | None:
        """A proxy's own labels count only as a second reading, so they open nothing."""
        _, namespace, account = claims.identity
        own = self._by_owner[namespace, account]
        if claims.is_bound_to_pod:
            key = Key(POD, namespace, claims.name)
            return self._as_claimed(key, claims) if key in own else None
        named = [Key(POD, namespace, claims.name), WORKLOAD_ENTRY.key(namespace, claims.name)]
        located = [key for address in claims.addresses for key in self.at(address)]
        if found := own & {*named} or own & {*located}:
            return self._as_claimed(self._closest(found, claims), claims)
        # It is no better off than its closest workload, or one that names no service account.
        rivals = [self._closest(own, claims)] if own else []
        rivals += (
            key
            for key in sorted({*named, *located} & self.by_key.keys())
            if key.namespace == namespace and not self.by_key[key].account
        )
        if not rivals:
            return None
        # Whichever of its account's workloads it is, it has the labels that all of them have.
        common = self._labels_common_to(namespace, account) if own else ()
        workload = Workload(namespace, pairs_of(dict(claims.labels) | dict(common)), is_guess=True)
        return workload.also_as(
            claims.labels, *(self.by_key[key].workload.labels for key in rivals)
        )

    def _closest(self, keys: Set[Key], claims: NodeClaims) -> Key:
        """Workloads of one service account can share a host."""
        claimed = set(claims.labels)
        return max(sorted(keys), key=lambda key: len(claimed & {*self.by_key[key].workload.labels}))

    def _as_claimed(self, key: Key, claims: NodeClaims) -> Workload:
        workload = self.by_key[key].workload
        # A pod's proxy also lists the labels that the pod had at its start, and may have lost.
        claimed = claims.static_labels if key.kind == POD else claims.labels
        return workload.also_as(pairs_of(dict(claimed) | dict(workload.labels)))

    def _labels_common_to(self, namespace: str, account: str) -> Pairs:
        owner = namespace, account
        if owner not in self._common_labels:
            each = (set(self.by_key[key].workload.labels) for key in self._by_owner[owner])
            self._common_labels[owner] = tuple(sorted(set.intersection(*each)))
        return self._common_labels[owner]
