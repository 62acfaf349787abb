"""A machine that comes back after its certificate has expired."""

import time

import grpc
import pytest

from meshpass._internal.certificates import expires_at
from meshpass._internal.xds import type_urls
from tests.istiod.authn.test_authentication import channel_as, own_authority, plug
from tests.istiod.ca.rotation.commands import Operator
from tests.istiod.ca.server.grants import audit_of, renew
from tests.support import pki, xds
from tests.support.calls import refusal

HOUR = 3600
WINDOW = {"MESHPASS_EXPIRED_RENEWAL_WINDOW": "2h"}


@pytest.fixture(scope="module")
def ca(shared_world):
    return shared_world.istiod(**WINDOW).start().ready()


def expired(authority, *names, ago=HOUR):
    return authority.leaf(*names, start=time.time() - 9 * HOUR, end=time.time() - ago)


def returning_agent(world, istiod, ago=HOUR):
    agent = world.agent(istiod, OUTPUT_CERTS="certs")
    agent.token_file.unlink()
    expired(own_authority(istiod), ago=ago).write(agent.folder / "certs")
    return agent.start()


def test_an_agent_with_no_token_renews_by_its_old_key_and_that_is_audited(world, ca):
    agent = returning_agent(world, ca).ready()

    leaf, _ = pki.certificates_in((agent.folder / "certs/cert-chain.pem").read_bytes())

    assert expires_at(leaf) > time.time()
    assert {"expired_serial", "expired_at"} <= audit_of(ca, leaf).keys()


def test_a_timely_renewal_is_not_audited_as_a_late_one(ca):
    assert "expired_at" not in audit_of(ca, renew(ca, own_authority(ca).leaf()).certificate)


def test_it_is_off_by_default(world, shared_istiod):
    returning_agent(world, shared_istiod, ago=5).unready("is not valid now")

    assert refusal(renew, shared_istiod, expired(own_authority(shared_istiod), ago=5))


def test_an_agent_that_is_too_late_is_told_so(world, ca):
    returning_agent(world, ca, ago=3 * HOUR).unready("MESHPASS_EXPIRED_RENEWAL_WINDOW of 2h")


def test_it_opens_no_xds_stream(world, ca):
    stream = world.keep(xds.Stream(channel_as(ca, expired(own_authority(ca)))))
    stream.subscribe(type_urls.CLUSTER)

    assert (ending := stream.ending()).code() is grpc.StatusCode.UNAVAILABLE
    assert "has expired" in ending.details()


def test_the_other_dates_are_still_checked(ca):
    root, now = own_authority(ca), time.time()
    root.certificate = root.root = pki.certificates_in(ca.root_pem)[0]

    assert "not valid yet" in refusal(renew, ca, root.leaf(start=now + HOUR))
    assert "has expired" in refusal(renew, ca, expired(pki.Authority(root, end=now - 60)))


def test_it_never_works_for_a_revoked_identity(ca):
    identity = "spiffe://cluster.local/ns/shop/sa/lost"
    renew(ca, leaf := expired(own_authority(ca), identity))

    Operator(None, "--state-dir", ca.state)("revoke", "--identity", identity)

    assert refusal(renew, ca, leaf).startswith("PERMISSION_DENIED")


def test_it_never_works_under_a_retired_root(world):
    istiod = world.istiod(**WINDOW).start().ready()
    leaf = expired(own_authority(istiod))

    Operator(world, "--state-dir", istiod.state)("rotate", "--wait")

    assert refusal(renew, istiod, leaf).startswith("UNAVAILABLE")
    istiod.wait_for_log("refused a caller .*local issuer")


def test_it_never_works_for_a_certificate_in_a_crl(world):
    authority, istiod = pki.Authority(), world.istiod(**WINDOW)
    listed, other = expired(authority), expired(authority)
    plug(istiod, authority, crls=[authority.crl(listed.certificate)])
    istiod.start().ready()

    assert "has been revoked" in refusal(renew, istiod, listed)
    assert renew(istiod, other)
