"""A Bookinfo on loopback behind an HTTPS gateway, whose productpage calls the other services.

| Service | Has |
| reviews | v1 and v2, as subsets |
| details | v1 and v2 with no subsets, and an endpoint with no sidecar; v1 is an older sidecar |
| ratings | no endpoint |
| db | a TCP port, which the gateway passes on too |
"""

import json
import time

from meshpass._internal.sidecar import traffic_records
from tests.istiod.translate.gateways import edge
from tests.support import manifests, pki
from tests.support.manifests import manifest
from tests.support.ports import free_port
from tests.support.programs import save
from tests.support.web import fetch

HOST = "bookinfo.example.com"
SLOW_SECONDS = 0.3
VERSIONS = {"productpage": ["v1"], "reviews": ["v1", "v2"], "details": ["v1", "v2"], "ratings": []}
VERSIONS |= {"db": ["v1"]}


def host_of(app):
    return f"{app}.shop.svc.cluster.local"


class Bookinfo:
    """Its agents are made, and not yet started."""

    def __init__(self, world):
        self._world, self.istiod = world, world.istiod()
        self._port, self._egress = free_port(), free_port()
        self.db_egress, self.db_at_gateway = free_port(), free_port()
        workloads = [(app, version) for app, versions in VERSIONS.items() for version in versions]
        self.ports = {f"{app}-{version}": free_port() for app, version in workloads}
        bare = {"app": "details", "security.istio.io/tlsMode": "disabled"}
        self.istiod.apply(
            *(*self._entrance(), *_routing(), *self._security()),
            *map(self._service, VERSIONS),
            *(item for workload in workloads for item in self._deployed(*workload)),
            manifests.workload("bare", self._application().port, labels=bare),
        )
        self.istiod.start().ready()
        self.agents = {"-".join(workload): self._agent(*workload) for workload in workloads}
        _as_an_older_sidecar(self.agents["details-v1"])
        self.agents["edge"] = edge.gateway_agent(world, self.istiod)
        leaf, folder = edge.PUBLIC_CA.leaf(HOST), self.istiod.state / "credentials/shop/edge/site"
        save(folder / "tls.crt", pki.pem_of(*leaf.chain))
        save(folder / "tls.key", pki.key_pem(leaf.key))

    def start(self):
        for agent in self.agents.values():
            agent.start()
        for agent in self.agents.values():
            agent.until(lambda agent=agent: agent.readiness().status == 200, within=90)

    def get(self, path, **headers):
        return edge.https(self._port, HOST, path, headers=headers)

    def _entrance(self):
        https = edge.server(self._port, "HTTPS", HOST, mode="SIMPLE", credentialName="site")
        route = _to("productpage") | {"match": [{"uri": {"prefix": "/productpage"}}]}
        tcp = edge.server(self.db_at_gateway, "TCP", "*")
        return edge.gateway(https, tcp), edge.bound("site", HOST, http=[route], tcp=[_to("db")])

    def _security(self):
        tcp_ports = [str(self.ports["db-v1"]), str(self.db_at_gateway)]
        secrets = {"paths": ["/secret", "/productpage/secret"], "notPorts": tcp_ports}
        rules = [{"to": [{"operation": secrets}]}]
        return [manifest("AuthorizationPolicy", "secrets", action="DENY", rules=rules)]

    def _service(self, app):
        port = (self.db_egress, "TCP") if app == "db" else (self._egress, "HTTP")
        return manifests.service(app, *port, hosts=[host_of(app)])

    def _deployed(self, app, version):
        name, labels = f"{app}-{version}", {"app": app, "version": version}
        port, application = self.ports[name], self._application()
        for other in VERSIONS:
            application.routes[f"/productpage/{other}"] = self._calling(other)
        egress = [manifests.egress(self._egress), manifests.egress(self.db_egress, "TCP")]
        sidecar = manifests.sidecar(
            name,
            ingress=[manifests.ingress(port, application.port, "TCP" if app == "db" else "HTTP")],
            egress=egress * (app == "productpage"),
        )
        sidecar["spec"]["workloadSelector"]["labels"] = labels
        return sidecar, manifests.workload(name, port, labels=labels, serviceAccount=app)

    def _agent(self, app, version):
        labels = json.dumps({"app": app, "version": version})
        variables = {"POD_NAME": f"{app}-{version}", "ISTIO_METAJSON_LABELS": labels}
        return self._world.agent(self.istiod, account=app, envoy=True, **variables)

    def _application(self):
        application = self._world.application()
        application.routes |= {
            "/fail": lambda _: (500, b"", {}),
            "/slow": lambda _: time.sleep(SLOW_SECONDS) or (200, b"", {}),
            "/grpc": lambda _: (200, b"", {"grpc-status": "5", "content-type": "application/grpc"}),
        }
        return application

    def _calling(self, app):
        """`/productpage/reviews?/slow` has the status of reviews' `/slow`."""

        def call(seen):
            passed_on = {"end-user", "content-type"} & seen["headers"].keys()
            headers = {name: seen["headers"][name] for name in passed_on} | {"host": host_of(app)}
            reply = fetch(self._egress, seen["path"].partition("?")[2], headers=headers)
            return reply.status, reply.body, {}

        return call


def _as_an_older_sidecar(agent):
    """Its node does not offer istiod to count in the agent."""
    node = {"node": {"metadata": {traffic_records.METADATA: ""}}}
    save(override := agent.folder / "override.json", json.dumps(node))
    agent.variables["ISTIO_BOOTSTRAP_OVERRIDE"] = override


def _to(app, **destination):
    return {"route": [{"destination": {"host": host_of(app), **destination}}]}


def _user(name):
    return {"match": [{"headers": {"end-user": {"exact": name}}}]}


def _routing():
    subsets = [{"name": item, "labels": {"version": item}} for item in VERSIONS["reviews"]]
    routes = [
        _user("tester") | _to("reviews", subset="v2"),
        _user("unlucky")
        | _to("reviews", subset="v2")
        | {"fault": {"abort": {"httpStatus": 418, "percentage": {"value": 100}}}},
        _to("reviews", subset="v1"),
    ]
    in_turn = {"loadBalancer": {"simple": "ROUND_ROBIN"}}
    return (
        manifest("DestinationRule", "reviews", host=host_of("reviews"), subsets=subsets),
        manifest("DestinationRule", "details", host=host_of("details"), trafficPolicy=in_turn),
        manifest("VirtualService", "reviews", hosts=[host_of("reviews")], http=routes),
    )
