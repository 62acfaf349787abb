"""The TLS settings for a new connection, with that moment's certificate and client roots."""

import ssl
from collections.abc import Callable

from meshpass._internal import pem
from meshpass._internal.certificates import expires_at
from meshpass._internal.chain import NO_CHECK_TIME
from meshpass._internal.credential import Certificates, KeyPair
from meshpass._internal.tls import load_key_pair
from meshpass._internal.watched import Watched


class TlsContexts:
    """Gives each new connection a TLS context with the current certificate and trust bundle."""

    def __init__(
        self,
        pair: Callable[[], KeyPair | None],
        roots: Watched[Certificates],
        *,
        checks_dates: bool = True,
    ) -> None:
        """Without `checks_dates`, whoever uses a client's certificate must check its dates."""
        self._checks_dates = checks_dates
        self._pair = pair
        self._roots = roots
        self._built: tuple[KeyPair, Certificates, ssl.SSLContext] | None = None

    def current(self) -> ssl.SSLContext:
        pair, roots = self._pair(), self._roots.value
        if not (pair and roots):
            raise ConnectionAbortedError("there is no serving certificate yet")
        if not (self._built and self._built[0] is pair and self._built[1] is roots):
            self._built = (pair, roots, _context(pair, roots, self._checks_dates))
        return self._built[2]


def _context(pair: KeyPair, roots: Certificates, checks_dates: bool) -> ssl.SSLContext:
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    if not checks_dates:
        context.verify_flags |= NO_CHECK_TIME
        # OpenSSL then takes the first copy of a reissued root, even an expired one.
        roots = tuple(sorted(roots, key=expires_at, reverse=True))
    load_key_pair(context, pem.encode(pair.chain), pem.encode_key(pair.key))
    context.load_verify_locations(cadata=pem.encode(roots).decode())
    context.verify_mode = ssl.CERT_OPTIONAL
    context.verify_flags |= ssl.VERIFY_X509_PARTIAL_CHAIN  # as Envoy: a root need not sign itself
    context.set_alpn_protocols(["h2"])
    # A resumed session would skip the check of the client's certificate.
    context.options |= ssl.OP_NO_TICKET
    context.num_tickets = 0
    return context
