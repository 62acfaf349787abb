"""A certificate near its end is announced in the logs, the metrics, the doctor and the status."""

import json
import time
from types import SimpleNamespace

import pytest

from meshpass._internal.watched import Watched
from meshpass_istiod.admin.status.expiries import ca_expiries
from meshpass_istiod.ca.keys.issuer import Issuer
from meshpass_istiod.ca.keys.keyring import Keyring
from tests.agent.doctor.rig import doctor
from tests.istiod.ca.keys.test_plugged_in import Files, plugged
from tests.istiod.credentials.test_credentials import pair
from tests.istiod.translate.gateways.edge import gateway, gateway_agent, server
from tests.support import pki
from tests.support.ports import free_port
from tests.support.programs import run, save

KINDS = ("root", "issuer", "gateway")


def ending(days):
    return {"start": time.time() - 365 * pki.DAY, "end": time.time() + days * pki.DAY}


@pytest.mark.system
@pytest.mark.cold_start
def test_each_kind_is_announced_everywhere_until_it_is_renewed(world):
    root = pki.Authority(**ending(20))
    middle = pki.Authority(root, **ending(10))
    clients = pki.Authority(**ending(5))
    istiod, port = plugged(world, Files(pki.Authority(middle))), free_port()
    folder, mounted = istiod.state / "credentials/shop/edge/a", world.folder / "mounted"
    chain, key = (str(mounted / name) for name in ("tls.crt", "tls.key"))
    istiod.apply(
        gateway(
            server(port, "HTTPS", "a.example", mode="MUTUAL", credentialName="a"),
            server(
                port, "HTTPS", "b.example", mode="SIMPLE", serverCertificate=chain, privateKey=key
            ),
        )
    )
    istiod.start().ready()

    def put(place, fields):
        for field, content in fields.items():
            save(place / field, content)

    def errors():
        done = run("meshpass", "status", "--json", f"--state-dir={istiod.state}")
        assert done.returncode == 3
        return json.loads(done.stdout)["errors"]

    def counts(program, prefix):
        metrics = program.metrics()
        return [metrics[f'{prefix}_certificates_expiring{{kind="{kind}"}}'] for kind in KINDS]

    put(folder, pair("a.example", **ending(-1)) | {"ca.crt": pki.pem_of(clients.root)})
    put(mounted, pair("b.example", **ending(3)))
    agent = gateway_agent(world, istiod).start().ready()
    of_root, of_middle, of_clients = (x.name.rfc4514_string() for x in (root, middle, clients))
    of_the_ca = [f"the root {of_root} of", f"the issuer {of_middle} of"]
    of_secrets = [f"in {folder} expired at", f"{of_clients} in {folder} expires soon"]
    of_files = [f"the certificate in {chain} expires soon"]

    for words in of_the_ca + of_secrets:
        istiod.wait_for_log(f"warn.*{words}")
    for words in of_the_ca + of_files:
        agent.wait_for_log(f"warn.*{words}")
    found = "\n".join(istiod.until(lambda: len(found := errors()) == 5 and found))
    assert all(words in found for words in of_the_ca + of_secrets + of_files)
    assert (counts(istiod, "meshpass"), counts(agent, "istio_agent")) == ([1, 1, 2], [1, 1, 1])
    report = doctor(agent)
    assert "in kubernetes://a expired at" in report.said("FAIL", "expiry")
    assert all(x in report.said("warn", "expiry") for x in (of_root, of_middle, of_clients, chain))

    put(folder, pair("a.example") | {"ca.crt": pki.pem_of(pki.Authority().root)})
    put(mounted, pair("b.example"))
    istiod.until(lambda: len(errors()) == 2)
    assert (counts(istiod, "meshpass"), counts(agent, "istio_agent")) == ([1, 1, 0], [1, 1, 0])


def test_another_meshs_root_is_announced_too(world):
    other = {"pem": pki.pem_of(pki.Authority(**ending(20)).root).decode()}
    save(mesh_file := world.folder / "mesh", json.dumps({"caCertificates": [other]}))
    istiod = world.istiod(f"--meshConfig={mesh_file}").start().ready()

    done = run("meshpass", "status", f"--state-dir={istiod.state}")

    assert done.returncode == 3
    assert "of the mesh's caCertificates expires soon" in done.stdout


@pytest.mark.parametrize("lifetime", [20, 3600, 3650 * pki.DAY])
@pytest.mark.parametrize("renewal_share", [0.2, 0.005])
def test_a_root_that_rotates_itself_is_near_only_once_that_is_overdue(lifetime, renewal_share):
    start = 1_800_000_000
    root = Issuer.self_signed("cluster.local", start, lifetime)
    values = {"issuer": root, "keyring": Keyring(root), "roots": root.roots}
    keys = SimpleNamespace(source=SimpleNamespace(origin="it"))
    vars(keys).update({name: Watched(value) for name, value in values.items()})

    (expiry,) = ca_expiries(keys, renewal_share)

    # After an abort, the next rotation begins at half of the share.
    assert not expiry.is_near(start + lifetime * (1 - renewal_share / 2))
    assert expiry.is_near(start + lifetime * (1 - renewal_share / 100))
