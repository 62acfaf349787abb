"""Kubernetes identities, on a real API server."""

import signal
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import grpc
import jwt
import pytest

from meshpass._internal.clock import SystemClock
from meshpass._internal.tasks import first_of, forever
from meshpass._internal.xds import type_urls
from meshpass_istiod.authn.kubernetes import ServiceAccounts
from meshpass_istiod.authn.signed_token import SignedToken
from meshpass_istiod.ca.keys.serials import is_serial_of
from meshpass_istiod.kube import kinds
from meshpass_istiod.kube.api import Api
from meshpass_istiod.kube.cluster import Cluster as Watches
from meshpass_istiod.kube.kubeconfig import load_context
from tests.istiod.authn.test_authentication import channel_as, plug
from tests.support import pki, xds
from tests.support.calls import bearer, refusal, sign, sign_on
from tests.support.cluster import ISSUER, Cluster, ClusterIstiod, core
from tests.support.waiting import until

pytestmark = pytest.mark.system

ROOT = pki.Authority()
OTHER_ISSUER = "https://new.example"


@pytest.fixture(scope="module")
def cluster(shared_world):
    made = Cluster(shared_world, f"--service-account-issuer={OTHER_ISSUER}")
    made.create_pod("shop", "web-0", "web")
    return made


class PluggedIstiod(ClusterIstiod):
    root_pem = pki.pem_of(ROOT.root)  # known with no API server


def start_istiod(world, cluster, *flags, **variables):
    istiod = world.keep(PluggedIstiod(world.new_folder("istiod"), cluster, *flags, **variables))
    plug(istiod, ROOT)
    return istiod.start().ready()


@pytest.fixture(scope="module")
def istiod(shared_world, cluster):
    return start_istiod(shared_world, cluster)


def requests(cluster, *words):
    """How many the API server has counted, of those whose labels have one of the words.

    A watch is counted when it ends, which may be at any time, so watches are left out.
    """
    return sum(
        float(line.rpartition(" ")[2])
        for line in cluster.request("GET", "/metrics")[1].decode().splitlines()
        if line.startswith("apiserver_request_total{") and any(word in line for word in words)
        if 'verb="WATCH"' not in line
    )


def reissued(cluster, token, key=None, kid=None, **changes):
    claims = jwt.decode(token, options={"verify_signature": False}) | changes
    header = {"kid": kid or jwt.get_unverified_header(token)["kid"]}
    claims = {name: value for name, value in claims.items() if value is not None}
    return jwt.encode(claims, key or cluster.signing_key.read_bytes(), "RS256", header)


def outcome(call, *arguments):
    try:
        return pki.uri_of(call(*arguments)[0])
    except grpc.RpcError as error:
        return f"{error.code().name}: {error.details()}"


@contextmanager
def frozen(program):
    program.send_signal(signal.SIGSTOP)
    try:
        yield
    finally:
        program.send_signal(signal.SIGCONT)


def test_a_fleets_start_costs_the_api_server_nothing(cluster, istiod):
    names = [f"fleet-{number}" for number in range(50)]
    for name in names:
        cluster.create_pod("shop", name, "web")
    tokens = [istiod.token(pod=name) for name in names]
    sign(istiod, tokens[-1])
    asked = ('"tokenreviews"', '"pods"', '"serviceaccounts"', "openid")
    before = requests(cluster, *asked)

    with istiod.channel() as channel, ThreadPoolExecutor(16) as pool:
        outcomes = list(pool.map(lambda token: outcome(sign_on, channel, token), tokens))

    assert outcomes == [pki.WEB] * 50
    assert requests(cluster, *asked) == before > 0


@pytest.mark.parametrize(
    ("changes", "reason"),
    [
        ({"aud": [ISSUER]}, "not for the audience istio-ca"),
        ({"exp": 1_000_000_000}, "expired at 2001"),
        ({"exp": None}, "lacks"),
        ({"key": pki.new_rsa_key()}, "not signed by this cluster"),
        ({"key": pki.new_rsa_key(), "iss": "meshpass"}, "not from an issuer"),
    ],
)
def test_a_bad_token_is_refused_with_no_review(cluster, istiod, changes, reason):
    bad = reissued(cluster, istiod.token(pod="web-0"), **changes)
    before = requests(cluster, '"tokenreviews"')

    said = refusal(sign, istiod, bad)

    assert said.startswith("UNAUTHENTICATED")
    assert reason in said
    assert bad.split(".")[1] not in said + istiod.log
    assert requests(cluster, '"tokenreviews"') == before


@pytest.mark.parametrize("kind", ["pod", "service account"])
def test_a_deleted_or_recreated_owner_voids_its_token(cluster, istiod, kind):
    name = kind.replace(" ", "-")
    pod = cluster.create_pod("shop", name, name)
    token = istiod.token(account=name, pod=name)
    identity = pki.uri_of(sign(istiod, token)[0])
    expected = f"UNAUTHENTICATED: the token's {kind} shop/{name} has been deleted"

    cluster.delete(pod if kind == "pod" else core("ServiceAccount", name, "shop"))
    until(lambda: outcome(sign, istiod, token) == expected)

    cluster.create_account("shop", name)
    if kind == "pod":
        cluster.create_pod("shop", name, name)
    assert outcome(sign, istiod, istiod.token(account=name, pod=name)) == identity
    assert outcome(sign, istiod, token) == expected


def test_a_review_decides_what_the_watches_cannot(cluster, istiod):
    secret = cluster.apply(core("Secret", "bound", "shop"))
    spec = {"audiences": ["istio-ca"], "boundObjectRef": {"kind": "Secret", "name": "bound"}}
    path = f"{kinds.SERVICE_ACCOUNTS.path('shop', 'web')}/token"
    bound = cluster.call("POST", path, {"spec": spec})["status"]["token"]
    ordinary = istiod.token(pod="web-0")
    binding = jwt.decode(ordinary, options={"verify_signature": False})["kubernetes.io"]
    unseen = {"kubernetes.io": binding | {"pod": {"name": "web-0", "uid": "another"}}}
    on_node = {"kubernetes.io": binding | {"pod": None, "node": {"name": "gone", "uid": "1"}}}
    before = requests(cluster, '"tokenreviews"')

    assert outcome(sign, istiod, bound) == pki.WEB
    assert outcome(sign, istiod, reissued(cluster, ordinary, iss=OTHER_ISSUER)) == pki.WEB
    for changes in (unseen, on_node, {"iss": "https://stranger.example"}):
        said = outcome(sign, istiod, reissued(cluster, ordinary, **changes))
        assert said.startswith("UNAUTHENTICATED: the API server refused the token: ")
    until(lambda: requests(cluster, '"tokenreviews"') == before + 5)
    cluster.delete(secret)
    never_reviewed = reissued(cluster, bound, jti="another")
    assert "the API server refused" in outcome(sign, istiod, never_reviewed)


@pytest.mark.parametrize("is_watching", [True, False])
async def test_the_caller_has_its_tokens_pod_by_either_way(cluster, is_watching):
    watches = Watches(Api(load_context(cluster.kubeconfig)), "istio-system")
    accounts = ServiceAccounts(watches, ["istio-ca"], SystemClock())

    async def callers():
        for informer in (watches.pods, watches.accounts) if is_watching else ():
            await informer.synced.wait()
        tokens = [cluster.token("shop", "web", pod=pod) for pod in ("web-0", None)]
        return [await accounts.verify(SignedToken.parse(t), "td", time.time()) for t in tokens]

    watching = watches.run() if is_watching else forever()
    found = await first_of(callers(), accounts.keys.run(), watching)
    await watches.api.close()

    assert [(str(caller.identity), caller.pod) for caller in found] == [
        ("spiffe://td/ns/shop/sa/web", "web-0"),
        ("spiffe://td/ns/shop/sa/web", ""),
    ]
    assert [caller.pod_uid for caller in found] == [uid_of(cluster, "web-0"), ""]


def uid_of(cluster, pod):
    return cluster.get(f"/api/v1/namespaces/shop/pods/{pod}")["metadata"]["uid"]


def test_a_pods_serial_is_made_from_its_uid(cluster, istiod):
    serial = f"{sign(istiod, istiod.token(pod='web-0'))[0].serial_number:x}"

    assert is_serial_of(serial, "shop", "web", uid_of(cluster, "web-0").encode())
    assert not is_serial_of(serial, "shop", "web", b"another Pod's")


def test_a_certificate_lasts_only_as_long_as_its_service_account(cluster, istiod):
    account = cluster.create_account("shop", "vm")
    identity = "spiffe://cluster.local/ns/shop/sa/vm"
    with channel_as(istiod, ROOT.leaf(identity)) as channel:
        assert outcome(sign_on, channel) == identity

        cluster.delete(account)

        expected = "UNAUTHENTICATED: the service account shop/vm does not exist"
        until(lambda: outcome(sign_on, channel) == expected)


@pytest.mark.parametrize("headers", [[], [("clusterid", "Kubernetes")]])
def test_discovery_takes_the_same_tokens(world, istiod, headers):
    headers = [*bearer(istiod.token(pod="web-0")), *headers]
    stream = world.keep(xds.Stream(istiod.channel(), headers=headers))

    stream.subscribe(type_urls.CLUSTER)

    assert stream.receive().type_url == type_urls.CLUSTER


def test_audiences_are_a_setting_and_no_other_issuer_skips_the_clusters_checks(world, cluster):
    keys = world.application()
    keys.routes["/"] = lambda _: (200, cluster.request("GET", "/openid/v1/jwks")[1], {})
    rule = f'{{"issuer":"{ISSUER}","audiences":["b"],"jwks_uri":"http://127.0.0.1:{keys.port}/"}}'
    pod = cluster.create_pod("shop", "short-lived", "web")
    istiod = start_istiod(world, cluster, TOKEN_AUDIENCES="a, b", JWT_RULE=rule)
    token = istiod.token(pod="short-lived", audiences=["b"])

    assert outcome(sign, istiod, token) == pki.WEB
    assert outcome(sign, istiod, istiod.token()).endswith("not for the audience a or b")
    cluster.delete(pod)
    until(lambda: outcome(sign, istiod, token).endswith("has been deleted"))


def test_with_no_keys_published_every_token_is_reviewed(world, cluster):
    cluster.call(
        "DELETE",
        "/apis/rbac.authorization.k8s.io/v1/clusterrolebindings/"
        "system:service-account-issuer-discovery",
    )
    rbac = {"apiVersion": "rbac.authorization.k8s.io/v1", "metadata": {"name": "resources"}}
    rules = [{"apiGroups": ["*"], "resources": ["*"], "verbs": ["*"]}]
    binding = {
        "roleRef": {"kind": "ClusterRole", "name": "resources"},
        "subjects": [{"kind": "ServiceAccount", "name": "keyless", "namespace": "istio-system"}],
    }
    cluster.apply(
        rbac | {"kind": "ClusterRole", "rules": rules},
        rbac | {"kind": "ClusterRoleBinding", **binding},
    )
    own_token = cluster.token("istio-system", "keyless", audiences=[ISSUER])
    kubeconfig = cluster.write_kubeconfig(world.folder / "kubeconfig", own_token)
    istiod = start_istiod(world, cluster, f"--kubeconfig={kubeconfig}")
    token = cluster.token("shop", "web", pod="web-0")
    istiod.wait_for_log("cannot fetch the token keys of the API server.*403")

    assert outcome(sign, istiod, token) == pki.WEB
    forged = reissued(cluster, token, pki.new_rsa_key())
    assert outcome(sign, istiod, forged).startswith("UNAUTHENTICATED: the API server refused")

    cluster.delete(rbac | {"kind": "ClusterRoleBinding"})
    until(lambda: outcome(sign, istiod, token).startswith("UNAVAILABLE"))


def test_an_outage_is_unavailable_and_known_workloads_go_on(world):
    cluster = Cluster(world)
    cluster.create_pod("shop", "web-0", "web")
    istiod = start_istiod(world, cluster)
    known = istiod.token(pod="web-0")
    undecided = reissued(cluster, known, iss=OTHER_ISSUER)
    sign(istiod, known)
    expected = "UNAVAILABLE: the API server cannot be asked about this caller now"

    with frozen(cluster.server), ThreadPoolExecutor(40) as pool:
        waiting = [pool.submit(outcome, sign, istiod, undecided) for _ in range(40)]
        assert outcome(sign, istiod, known) == pki.WEB
        assert {call.result() for call in waiting} == {expected}

    cluster.server.kill()
    assert outcome(sign, istiod, known) == pki.WEB
    assert outcome(sign, istiod, reissued(cluster, known, kid="new")) == expected
    for name, said in ((pki.WEB, pki.WEB), (f"{pki.WEB}2", expected)):
        with channel_as(istiod, ROOT.leaf(name)) as channel:
            assert outcome(sign_on, channel) == said
