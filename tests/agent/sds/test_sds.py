"""The workload socket: SDS in its three forms, and the Workload API."""

import json
import os
import stat
import subprocess
import sys

import grpc
import pytest
from envoy.extensions.transport_sockets.tls.v3.secret_pb2 import Secret
from envoy.service.discovery.v3.discovery_pb2 import DiscoveryRequest, DiscoveryResponse

from meshpass._internal.xds.type_urls import SECRET
from meshpass._internal.xds.variants import SDS_SERVICE, VARIANTS
from tests.support import pki, xds
from tests.support.programs import ALWAYS_RENEWING
from tests.support.waiting import PATIENCE

variants = pytest.mark.parametrize("variant", VARIANTS, ids=lambda variant: variant.name)


@pytest.fixture
def agent(world, fake):
    return world.agent(fake, **ALWAYS_RENEWING).start().ready()


@variants
def test_a_rotation_sends_the_certificate_alone(agent, variant):
    stream = agent.sds("ROOTCA", "default", variant=variant)

    assert set(stream.secrets()) == {"ROOTCA", "default"}
    assert set(stream.secrets()) == {"default"}
    assert set(stream.secrets()) == {"default"}


@variants
def test_an_early_subscriber_waits_and_holds_up_no_other_secret(world, fake, variant):
    fake.refuse()
    agent = world.agent(fake).start().serving()
    file_name = f"file-root:{agent.root_file}"
    stream = agent.sds("default", file_name, variant=variant)

    assert list(stream.secrets()) == [file_name]
    fake.sign = fake.sign_honestly
    assert list(stream.secrets()) == ["default"]


@variants
def test_an_unknown_name_gets_nothing_and_one_log_line(agent, variant):
    stream = agent.sds("defualt\nforged line", "file-cert:one-path", variant=variant)

    agent.wait_for_log(r"unknown secret 'defualt\\nforged line'")
    agent.wait_for_log("needs exactly two paths")
    stream.subscribe(SECRET, "ROOTCA")

    assert list(stream.secrets()) == ["ROOTCA"]


@variants
def test_a_rejection_is_logged_and_draws_no_resend(agent, variant):
    stream = agent.sds("ROOTCA", variant=variant)
    response = stream.receive(ack=False)

    stream.answer(response, rejection="not my taste")

    agent.wait_for_log("rejected a secret: not my taste")
    stream.subscribe(SECRET, "default", response_nonce=response.nonce)
    assert list(stream.secrets()) == ["default"]


def test_a_reconnect_with_an_old_nonce_is_answered(agent):
    old = agent.sds("ROOTCA").receive()
    stream = agent.sds()

    stream.subscribe(SECRET, "ROOTCA", response_nonce=old.nonce, version_info=old.version_info)

    assert list(stream.secrets()) == ["ROOTCA"]


def test_a_stream_needs_a_node_and_a_bounded_number_of_names(agent):
    nameless = agent.sds()
    nameless.subscribe(SECRET, "default", node={})
    greedy = agent.sds(*map(str, range(1001)))

    assert "node.id" in nameless.ending().details()
    assert "at most 1,000 secrets" in greedy.ending().details()


def test_fetch_gives_the_names_that_exist(agent):
    with xds.socket_channel(agent.socket) as channel:
        fetch = channel.unary_unary(
            f"/{SDS_SERVICE}/FetchSecrets",
            DiscoveryRequest.SerializeToString,
            DiscoveryResponse.FromString,
        )
        response = fetch(DiscoveryRequest(resource_names=["default", "nope"]), timeout=PATIENCE)

    (secret,) = xds.unpack(response, Secret)
    assert pki.uri_of(pki.certificates_in(xds.chain_pem(secret))[0]) == pki.WEB


@pytest.mark.parametrize(("setting", "mode"), [(None, 0o660), ("0666", 0o666)])
def test_the_sockets_have_the_mode_and_group_of_the_settings(world, fake, setting, mode):
    group = 4242 if os.geteuid() == 0 else os.getegid()
    agent = world.agent(fake, MESHPASS_SOCKET_MODE=setting, MESHPASS_SOCKET_GROUP=group)

    agent.start().ready()

    for path in (agent.socket, agent.xds_socket):
        assert (stat.S_IMODE(path.stat().st_mode), path.stat().st_gid) == (mode, group)


# Its generated symbols clash with ours, so it gets a process of its own.
SPIFFE_CLIENT = """
import json, queue, sys
from spiffe import TrustDomain, WorkloadApiClient

with WorkloadApiClient(socket_path="unix://" + sys.argv[1]) as client:
    svid, updates = client.fetch_x509_svid(), queue.SimpleQueue()
    bundle = client.fetch_x509_bundles().get_bundle_for_trust_domain(TrustDomain("cluster.local"))
    watch = client.stream_x509_contexts(updates.put, updates.put)
    serials = {updates.get().default_svid.leaf.serial_number for _ in range(2)}
    watch.cancel()
print(json.dumps({
    "id": str(svid.spiffe_id),
    "key_fits": svid.private_key.public_key() == svid.leaf.public_key(),
    "chain": len(svid.cert_chain),
    "roots": [root.serial_number for root in bundle.x509_authorities],
    "certificates": len(serials),
}))
"""


def test_the_spiffe_client_gets_its_identity_and_follows_rotation(world):
    fake = world.fake(pki.Authority(pki.Authority()))
    agent = world.agent(fake, **ALWAYS_RENEWING).start().ready()

    output = subprocess.check_output(
        [sys.executable, "-c", SPIFFE_CLIENT, agent.socket], timeout=60
    )

    assert json.loads(output) == {
        "id": pki.WEB,
        "key_fits": True,
        "chain": 2,
        "roots": [fake.authority.root.serial_number],
        "certificates": 2,
    }


@pytest.mark.parametrize("method", ["FetchX509SVID", "FetchX509Bundles"])
def test_the_workload_api_needs_its_header(agent, method):
    with xds.socket_channel(agent.socket) as channel, pytest.raises(grpc.RpcError) as refusal:
        next(channel.unary_stream(f"/SpiffeWorkloadAPI/{method}")(b"", timeout=PATIENCE))

    assert refusal.value.code() is grpc.StatusCode.INVALID_ARGUMENT


def test_a_stop_with_many_streams_open_is_quiet(world, fake):
    agent = world.agent(fake).start().ready()
    for _ in range(20):
        agent.sds("default").wait_for("default")

    agent.stop()

    assert agent.exit_status() == 0
    assert "\terror\t" not in agent.log
