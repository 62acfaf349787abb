"""A policy drains the connections that it refuses, even if Envoy rejects one of its filters."""

import pytest

from meshpass._internal.xds.type_urls import FILTERS, LISTENER
from meshpass._internal.xds.variants import VARIANTS
from meshpass_istiod.xds.server.session import Session
from tests.istiod.translate.authz.lab import policy
from tests.istiod.translate.authz.test_drainer import SIDECAR, naming
from tests.support import xds
from tests.support.views import config_of, view_of


@pytest.mark.parametrize("variant", VARIANTS, ids=lambda item: item.name)
@pytest.mark.parametrize("culprit", ["tcp-deny", "tcp-audit"])
def test_the_chain_is_replaced_once_the_rest_is_in_force(variant, culprit):
    before, after = (
        view_of(config_of(SIDECAR, *policies), "api", "api", labels={"app": "api"})
        for policies in ([], [naming("DENY", "web"), policy("AUDIT", {})])
    )
    bad = after.authorization_filters.table.resources[culprit].body
    names = list(before.authorization_filters.table.resources)
    wanted = {"resource_names": names} if variant.name != "delta" else {}
    session = Session(variant)
    session.receive(variant.request(type_url=LISTENER))
    session.receive(
        variant.request(type_url=FILTERS, **wanted or {"resource_names_subscribe": names})
    )

    def listeners_sent_for(view):
        sent = []
        session.look_again_at_all()
        while due := session.responses(view.tables, view.authorization_filters):
            for type_url, item in due:
                response = variant.parse_response(item.payload)
                own = wanted if type_url == FILTERS else {}
                answer = variant.request(type_url=type_url, response_nonce=response.nonce, **own)
                if bad in xds.bodies(response):
                    answer.error_detail.message = "it cannot be decoded"
                sent += [body.value for body in xds.bodies(response) if type_url == LISTENER]
                session.receive(answer)
        return b"".join(sent)

    assert b"generation" not in listeners_sent_for(before)
    assert b"generation" in listeners_sent_for(after)
    assert culprit in session.subscriptions[FILTERS].rejection
