"""After any history, an SDS client holds the newest of what it asked for, and nothing else."""

from envoy.extensions.transport_sockets.tls.v3.secret_pb2 import Secret
from envoy.service.discovery.v3 import discovery_pb2
from hypothesis import given
from hypothesis import strategies as st

from meshpass._internal.xds.resource import Resource
from meshpass._internal.xds.type_urls import SECRET
from meshpass._internal.xds.variants import DELTA, VARIANTS
from tests.support import xds

NAMES = st.sampled_from(["default", "ROOTCA", "file-root:a"])
EVENTS = st.tuples(st.sampled_from(["rotate", "want", "drop", "reject", "reconnect"]), NAMES)


class Client:
    def __init__(self, variant):
        self.variant = variant
        self.wanted, self.held = set(), {}
        self.connect()

    def connect(self):
        self.server = self.variant.subscription(SECRET, patient=True)
        self.nonce = ""
        self.ask(added=self.wanted)

    def ask(self, added=(), dropped=(), **fields):
        self.wanted = (self.wanted | set(added)) - set(dropped)
        self.held = {name: secret for name, secret in self.held.items() if name in self.wanted}
        if self.variant is DELTA:
            request = discovery_pb2.DeltaDiscoveryRequest(
                resource_names_subscribe=added, resource_names_unsubscribe=dropped, **fields
            )
        else:
            request = discovery_pb2.DiscoveryRequest(resource_names=self.wanted, **fields)
        request.response_nonce = self.nonce
        self.server.receive(request)

    def take(self, existing):
        if (response := self.server.respond(existing)) is None:
            return []
        kind = "DeltaDiscoveryResponse" if self.variant is DELTA else "DiscoveryResponse"
        parsed = getattr(discovery_pb2, kind).FromString(response.payload)
        secrets, self.nonce = xds.unpack(parsed, Secret), parsed.nonce
        assert secrets, "an empty response would end Envoy's wait for its secret"
        self.held |= {secret.name: secret for secret in secrets}
        return secrets


@given(st.sampled_from(VARIANTS), st.lists(EVENTS, max_size=25))
def test_a_client_holds_the_newest_of_what_it_wants(variant, events):
    client, secrets = Client(variant), {}
    for number, (event, name) in enumerate(events):
        if event == "rotate":
            body = {"secret": {"inline_string": str(number)}}
            secrets[name] = Secret(name=name, generic_secret=body)
        elif event == "want":
            client.ask(added={name} - client.wanted)
        elif event == "drop":
            client.ask(dropped=[name])
        elif event == "reject":
            client.ask(error_detail={"message": "no"})
        else:
            client.connect()
        existing = {name: Resource(name, secret) for name, secret in secrets.items()}

        sent = client.take(existing)

        assert client.held == {name: secrets[name] for name in client.wanted & secrets.keys()}
        if event != "reconnect":
            assert {secret.name for secret in sent} <= ({name} if event != "reject" else set())
        client.ask()
        assert not client.take(existing)
