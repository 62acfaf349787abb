"""TLS for the webhooks' port, with the serving certificate of each connection's moment."""

import ssl
from functools import lru_cache

from meshpass._internal import pem
from meshpass._internal.tls import load_key_pair
from meshpass_istiod.serving.serving_certificate import ServingCertificate


def webhook_tls(serving: ServingCertificate) -> ssl.SSLContext:
    def choose(connection: ssl.SSLObject | ssl.SSLSocket, *_: object) -> int | None:
        if not (pair := serving.current()):
            return ssl.ALERT_DESCRIPTION_INTERNAL_ERROR
        connection.context = _context(pem.encode(pair.chain), pem.encode_key(pair.key))
        return None

    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.sni_callback = choose  # it is called with no SNI too
    return context


@lru_cache(maxsize=1)
def _context(chain: bytes, key: bytes) -> ssl.SSLContext:
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    load_key_pair(context, chain, key)
    return context
