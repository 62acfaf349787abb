"""Gateways' YAML, a gateway's agent, and a client from outside the mesh."""

import http.client
import socket
import ssl
from contextlib import closing

from meshpass._internal.tls import load_key_pair
from tests.support import manifests, pki
from tests.support.web import Reply

PUBLIC_CA, CLIENT_CA = pki.Authority(), pki.Authority()
LABELS = {"app": "edge"}


def server(port, protocol, *hosts, **tls):
    name = f"{protocol}-{port}-{hosts[0]}".lower().replace("*", "any").replace("/", "-")
    named = {"name": name.replace(".", "-"), "number": port, "protocol": protocol}
    return {"port": named, "hosts": list(hosts), "bind": "127.0.0.1"} | (
        {"tls": tls} if tls else {}
    )


def gateway(*servers, name="edge", namespace="shop"):
    return manifests.manifest("Gateway", name, namespace, selector=LABELS, servers=list(servers))


def bound(name, *hosts, namespace="shop", gateways=("shop/edge",), **routes):
    spec = {"hosts": list(hosts), "gateways": list(gateways), **routes}
    return manifests.manifest("VirtualService", name, namespace, **spec)


def to(service, **fields):
    return {"route": [{"destination": {"host": f"{service}.shop.mesh"}}], **fields}


def saying(text, **fields):
    return {"directResponse": {"status": 200, "body": {"string": text}}, **fields}


def gateway_agent(world, istiod, account="edge", **variables):
    """Not yet started."""
    defaults = {"INSTANCE_IP": "127.0.0.2", "ISTIO_METAJSON_LABELS": '{"app": "edge"}'}
    agent = world.agent(istiod, account=account, envoy=True, **defaults | variables)
    agent.command[-1] = "router"
    return agent


def client_tls(client=None):
    context = ssl.create_default_context(cadata=pki.pem_of(PUBLIC_CA.root).decode())
    if client:
        load_key_pair(context, pki.pem_of(*client.chain), pki.key_pem(client.key))
    return context


def https(port, name, path="/", *, headers=None, client=None, tls=None):
    """`name` is the SNI and, unless the headers have one, the Host."""
    with closing(http.client.HTTPConnection(name, port, timeout=15)) as link:
        try:
            plain = socket.create_connection(("127.0.0.1", port), 15)
            link.sock = (tls or client_tls(client)).wrap_socket(plain, server_hostname=name)
            serial = {"serial": int(link.sock.getpeercert()["serialNumber"], 16)}
            link.request("GET", path, headers=headers or {})
            reply = link.getresponse()
            return Reply(reply.status, reply.read(), dict(reply.getheaders()) | serial)
        except (OSError, http.client.HTTPException) as error:
            return Reply(0, repr(error).encode(), {})


def server_tls(leaf):
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    load_key_pair(context, pki.pem_of(*leaf.chain), pki.key_pem(leaf.key))
    return context
