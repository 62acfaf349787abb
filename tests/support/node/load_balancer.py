"""A cloud's part in a Service of type LoadBalancer: its address, which kube-proxy then serves."""

from ipaddress import ip_address, ip_network

from tests.support.cluster import path_of

POOL = ip_network("10.97.0.0/16")


class LoadBalancers:
    def __init__(self, cluster, hub):
        hub.ip(f"route add {POOL} dev hub")
        self._cluster, self._free, self._given = cluster, POOL.hosts(), {}

    def serve(self, service):
        """A Service that asks for an address outside the pool gets none."""
        metadata, spec = service["metadata"], service["spec"]
        if spec["type"] != "LoadBalancer":
            return
        if metadata["uid"] not in self._given:
            self._given[metadata["uid"]] = str(next(self._free))
        address = spec.get("loadBalancerIP") or self._given[metadata["uid"]]
        wanted = [address] if ip_address(address) in POOL else []
        if [item["ip"] for item in service["status"]["loadBalancer"].get("ingress", ())] != wanted:
            status = {"loadBalancer": {"ingress": [{"ip": item} for item in wanted]}}
            patch = {"metadata": {"resourceVersion": metadata["resourceVersion"]}, "status": status}
            path = f"{path_of(service)}/{metadata['name']}/status"
            code, body = self._cluster.request("PATCH", path, patch)
            assert code in (200, 404, 409), body  # A newer version has an event of its own.
