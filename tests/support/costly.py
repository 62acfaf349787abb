"""Resources that cost istiod as much as they can for their size. Each takes a count."""

import json

from tests.support.listed_mesh import address
from tests.support.manifests import manifest

_TO = [{"destination": {"host": "s0"}}]
_KEY = {"kty": "OKP", "crv": "Ed25519", "x": "11qYAYKxCrfVS_7TyWQHOg7hcvPapiMlrwIaaPcHURo"}


def regexes(count, pattern="a{0,1000}" * 14):
    http = [{"match": [{"uri": {"regex": f"/{n}{pattern}"}}], "route": _TO} for n in range(count)]
    return manifest("VirtualService", "costly", hosts=["s0"], http=http)


def routes(count, hosts=1):
    http = [{"match": [{"uri": {"prefix": f"/{n}/"}}], "route": _TO} for n in range(count)]
    names = ["s0", *(f"h{n}.example" for n in range(1, hosts))]
    return manifest("VirtualService", "costly", hosts=names, http=http)


def expressions(count, expression="(" * 2000 + "a" + ")" * 2000):
    logging = [{"filter": {"expression": expression}}] * count
    made = manifest("Telemetry", "costly", accessLogging=logging)
    return made | {"apiVersion": "telemetry.istio.io/v1"}


def key_sets(count, keys=100):
    jwks = json.dumps({"keys": [_KEY | {"kid": str(n)} for n in range(keys)]})
    rules = [{"issuer": f"issuer{n}", "jwks": jwks} for n in range(count)]
    return manifest("RequestAuthentication", "costly", jwtRules=rules)


def _policy(rule):
    return manifest("AuthorizationPolicy", "costly", action="DENY", rules=[rule])


def templates(count):
    return _policy({"to": [{"operation": {"paths": [f"/{n}/{{*}}/{{**}}" for n in range(count)]}}]})


def namespaces(count):
    return _policy({"from": [{"source": {"namespaces": [f"*n{n}" for n in range(count)]}}]})


def blocks(count):
    return _policy({"from": [{"source": {"ipBlocks": [*map(address, range(count))]}}]})


def subsets(count):
    listed = [{"name": f"v{n}", "labels": {"version": f"v{n}"}} for n in range(count)]
    return manifest("DestinationRule", "costly", host="s0", subsets=listed)


def entry(hosts, ports=1, endpoints=0, **spec):
    return manifest(
        "ServiceEntry",
        "costly",
        hosts=[f"h{n}.example" for n in range(hosts)],
        ports=[{"name": f"p{n}", "number": 1000 + n, "protocol": "TLS"} for n in range(ports)],
        endpoints=[{"address": address(n)} for n in range(endpoints)],
        resolution="STATIC",
        **spec,
    )


def unknown_fields(count):
    made = manifest("VirtualService", "costly", hosts=["s0"], http=[{"status": 403}])
    made["spec"] |= {f"exportTo{n}": 0 for n in range(count)}
    return made


def empty_lists(count):
    return manifest("AuthorizationPolicy", "costly", rules=[[]] * count)
