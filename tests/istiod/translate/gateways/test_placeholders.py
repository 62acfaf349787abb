"""Through a real gateway: what restricts and cannot be honoured opens nothing."""

from tests.istiod.translate.gateways.edge import (
    PUBLIC_CA,
    bound,
    gateway,
    gateway_agent,
    https,
    saying,
    server,
)
from tests.support.extensions import invalid_filter, patch
from tests.support.ports import free_port
from tests.support.web import fetch


def test_a_wildcard_does_not_serve_what_an_invalid_resource_protected(world):
    tls, protected, plain = (free_port() for _ in range(3))
    leaf = PUBLIC_CA.leaf("*.shop.example").write(world.folder)
    own = {"serverCertificate": f"{leaf}/cert-chain.pem", "privateKey": f"{leaf}/key.pem"}
    refusal = {"match": [{"uri": {"prefix": "/admin"}}], "directResponse": {"status": 403}}
    istiod = world.istiod()
    istiod.apply(
        gateway(
            server(tls, "HTTPS", "*.shop.example", mode="SIMPLE", **own),
            server(protected, "HTTP", "*"),
            server(plain, "HTTP", "*"),
        ),
        gateway(
            server(tls, "HTTPS", "vault.shop.example", mode="MUTUAL", caCertificate="/ca", **own),
            name="vault",
        ),
        bound("all", "*.shop.example", gateways=["edge", "vault"], http=[saying("open")]),
        bound("refusal", "*.shop.example", http=[refusal | {"timeot": "1s"}]),
        invalid_filter(patch(context="GATEWAY", listener={"portNumber": protected})),
    )
    agent = gateway_agent(world, istiod.start().ready()).start().ready()
    www, vault = ({"host": f"{name}.shop.example"} for name in ("www", "vault"))
    agent.until(lambda: https(tls, www["host"]).status == 200)

    assert https(tls, vault["host"]).status == 0
    assert https(tls, www["host"], headers=vault).status == 421
    assert https(tls, www["host"], "/admin").status == 403
    assert [fetch(port, headers=www).status for port in (plain, protected)] == [200, 403]
