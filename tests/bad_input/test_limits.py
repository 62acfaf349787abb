"""Each limit that the manual states holds at its figure, and refuses one more."""

import asyncio
import json
import os
import socket
from contextlib import closing
from ipaddress import ip_network

import dns.edns
import dns.message
import grpc
import jwt
import pytest
from aiohttp import web

from meshpass._internal import pem
from meshpass._internal.errors import MeshpassError
from meshpass._internal.xds import type_urls
from meshpass._internal.xds.variants import ADS_SERVICE, SDS_SERVICE, SOTW
from meshpass._internal.yaml_text import parse_documents
from meshpass._proto.ca_pb2 import IstioCertificateRequest
from meshpass_agent.dns.messages import BadQueryError, Query
from meshpass_agent.dns.resolv_conf import ResolvConf
from meshpass_agent.settings.pod import read_pod_file
from meshpass_istiod.authn.fetcher import Fetcher
from meshpass_istiod.config.request_authentication.spec import KeySource
from meshpass_istiod.kube.api import Api
from meshpass_istiod.kube.kubeconfig import load_context
from meshpass_istiod.serving.http import serving_routes
from meshpass_istiod.settings.environment import _revision
from meshpass_istiod.sources.config_file import read_config_file
from meshpass_istiod.xds.server.issuer_keys import IssuerKeys
from tests.bad_input.conftest import capped
from tests.support import calls, manifests, pki, xds
from tests.support.clock import FakeClock, settle
from tests.support.programs import save
from tests.support.waiting import PATIENCE

KIB, MIB = 2**10, 2**20


def padded(make, size):
    """`make(padding)`, with as much as brings it to this size."""
    return make(size - (len(make(size)) - size))


@pytest.mark.parametrize(
    ("most", "read", "content"),
    [
        (8 * MIB, pem.read_certificates, pki.pem_of(pki.Authority().root)),
        (32 * MIB, read_config_file, json.dumps(manifests.mtls("STRICT")).encode()),
        (MIB, lambda path: [read_pod_file(path)], b'app="web"\n'),
        (MIB, lambda path: ResolvConf.read(path).nameservers, b"nameserver 127.0.0.1\n"),
    ],
    ids=["pem", "configuration", "labels", "resolv.conf"],
)
def test_of_a_file(most, read, content, tmp_path):
    (path := tmp_path / "file").write_bytes(content.ljust(most))
    assert read(path)[0]
    for size in (most + 1, most * 100):
        os.truncate(path, size)
        with pytest.raises(MeshpassError, match=f"{path} is larger than the limit of {most:,}"):
            read(path)


def test_of_the_mesh_file(world):
    (path := world.new_folder("mesh") / "mesh.yaml").parent.mkdir(exist_ok=True)
    path.write_text("{}".ljust(MIB))
    istiod = world.istiod(f"--meshConfig={path}")
    capped(istiod.start()).ready()
    save(path, "{}".ljust(MIB + 1))
    istiod.wait_for_log("larger than the limit of 1,048,576")
    istiod.stop()


def test_of_a_kubeconfig(tmp_path):
    config = {
        "clusters": [{"name": "a", "cluster": {"server": "http://127.0.0.1:1"}}],
        "contexts": [{"name": "a", "context": {"cluster": "a", "user": "a"}}],
        "users": [{"name": "a", "user": {"token": "a"}}],
        "current-context": "a",
    }
    (path := tmp_path / "config").write_text(json.dumps(config).ljust(16 * MIB))
    assert Api(load_context(path))
    os.truncate(path, 16 * MIB + 1)
    with pytest.raises(MeshpassError, match="larger than the limit of 16,777,216"):
        Api(load_context(path))


def test_of_a_revision():
    assert _revision("a" * 56)
    with pytest.raises(ValueError, match="up to 56"):
        _revision("a" * 57)


async def test_of_key_fetches_at_once(monkeypatch):
    asked, answering = [], asyncio.Event()

    async def get_object(_, url):
        asked.append(url)
        await answering.wait()
        return {"keys": []}

    monkeypatch.setattr(Fetcher, "get_object", get_object)
    keys = IssuerKeys([], 300, FakeClock())
    keys.want({KeySource(f"https://a.test/{number}", ""): 5 for number in range(200)})
    running = asyncio.create_task(keys.run())
    await settle()
    assert len(asked) == 64

    answering.set()
    await settle()
    running.cancel()
    assert len(keys.held.value) == 200


def test_of_a_number():
    assert parse_documents("9" * 300, "it")
    for length in (301, 30_000):
        with pytest.raises(MeshpassError, match="over 300 characters"):
            parse_documents("9" * length, "it")


def test_of_a_token(world, istiod):
    agent = world.agent(istiod)
    claims = jwt.decode(istiod.token(), options={"verify_signature": False})
    key = pki.key_in(calls.stored(istiod, "token-key.json")["key"].encode())
    header = jwt.get_unverified_header(istiod.token())
    token = jwt.encode(claims | {"a": "b" * 48_800}, key, "ES256", header)
    assert 63 * KIB < len(token) <= 64 * KIB

    save(agent.token_file, token.ljust(64 * KIB + 1))
    capped(agent.start()).wait_for_log("larger than the limit of 65,536")
    save(agent.token_file, token.ljust(64 * KIB))
    agent.ready().stop()
    assert calls.refusal(calls.sign, istiod, token * 100).startswith("RESOURCE_EXHAUSTED")


def test_of_nesting():
    assert parse_documents("[" * 64 + "]" * 64, "it")
    with pytest.raises(MeshpassError, match="64 levels"):
        parse_documents("[" * 65 + "]" * 65, "it")


def test_of_aliases():
    text = "- &a [" + "1," * 999 + "]\n" + "- *a\n" * 1000  # a list counts as a value too
    assert parse_documents(text, "it")
    with pytest.raises(MeshpassError, match="1,000,000 values"):
        parse_documents(text + "- *a\n", "it")


async def test_of_a_fetch():
    async def answer(request):
        hops, size = map(int, request.match_info.values())
        if hops:
            raise web.HTTPFound(f"/{hops - 1}/{size}")
        return web.Response(body=b'{"a": 1}'.ljust(size))

    fetch = Fetcher([ip_network("127.0.0.1")], PATIENCE).get_object
    with socket.create_server(("127.0.0.1", 0)) as listener:
        url = f"http://127.0.0.1:{listener.getsockname()[1]}"
        async with serving_routes(listener, [web.get("/{hops}/{size}", answer)]):
            assert await fetch(f"{url}/5/{MIB}") == {"a": 1}
            with pytest.raises(MeshpassError, match="more than 5 redirects"):
                await fetch(f"{url}/6/9")
            with pytest.raises(MeshpassError, match="larger than 1 MiB"):
                await fetch(f"{url}/0/{MIB + 1}")


def test_of_a_dns_query():
    def query(padding):
        options = [dns.edns.GenericOption(65001, bytes(padding))]
        return dns.message.make_query("a.", "A", options=options).to_wire(max_size=65535)

    assert Query.parse(padded(query, 4096), over_tcp=True).name == "a"
    with pytest.raises(BadQueryError):
        Query.parse(padded(query, 4097), over_tcp=True)


def test_of_a_csr_and_its_request(istiod):
    csr = pki.csr_for(pki.new_key())
    assert calls.sign(istiod, csr=csr.ljust(32 * KIB))
    assert "32,768" in calls.refusal(calls.sign, istiod, csr=csr.ljust(32 * KIB + 1))

    def metadata(size):
        spare = len(
            IstioCertificateRequest(csr=csr, metadata={"a": "b" * size}).SerializeToString()
        )
        return {"a": "b" * (size - (spare - size))}

    assert calls.sign(istiod, csr=csr, metadata=metadata(64 * KIB))
    assert "65,536" in calls.refusal(calls.sign, istiod, csr=csr, metadata=metadata(64 * KIB + 1))


def first_answer(channel, method, size, type_url, *names, headers=()):
    def request(padding):
        fields = {"node": xds.node(), "type_url": type_url, "resource_names": names}
        return xds.discovery_pb2.DiscoveryRequest(
            version_info="1" * padding, **fields
        ).SerializeToString()

    with channel:
        return next(channel.stream_stream(method)(iter([padded(request, size)]), metadata=headers))


def test_of_a_message_to_istiod(istiod):
    def ask(size):
        method, headers = f"/{ADS_SERVICE}/{SOTW.ads_method}", calls.bearer(istiod.token())
        return first_answer(istiod.channel(), method, size, type_urls.CLUSTER, headers=headers)

    assert ask(64 * MIB)
    assert calls.refusal(ask, 64 * MIB + 1).startswith("RESOURCE_EXHAUSTED")


def test_of_an_sds_request(agent):
    def ask(size):
        channel, method = xds.socket_channel(agent.socket), f"/{SDS_SERVICE}/{SOTW.sds_method}"
        return first_answer(channel, method, size, type_urls.SECRET, "default")

    agent.sds("default").secrets()
    assert ask(4 * MIB)
    assert calls.refusal(ask, 4 * MIB + 1).startswith("RESOURCE_EXHAUSTED")


def test_of_the_types_on_a_stream(istiod):
    with closing(xds.Stream(istiod.channel(), headers=calls.bearer(istiod.token()))) as stream:
        for number in range(31):
            stream.subscribe(f"{type_urls.ENVOY}Other{number}")
        stream.subscribe(type_urls.CLUSTER)
        while stream.receive().type_url != type_urls.CLUSTER:
            pass
        stream.subscribe(type_urls.LISTENER)
        assert "at most 32 types" in stream.ending().details()


def test_of_the_names_on_an_sds_stream(agent):
    stream = agent.sds("default", *(f"file-root:absent{number}" for number in range(999)))
    assert stream.wait_for("default")
    stream.subscribe(type_urls.SECRET, "ROOTCA")
    assert stream.ending().code() == grpc.StatusCode.INVALID_ARGUMENT
