"""Turns a kubeconfig's context into an HTTP client: its TLS, proxy, credentials and headers."""

import asyncio
import base64
import ssl
import time
from collections.abc import Iterator
from contextlib import suppress
from ipaddress import ip_address, ip_network
from pathlib import Path
from typing import Any, NamedTuple
from urllib.parse import quote
from urllib.request import getproxies_environment, proxy_bypass_environment  # type: ignore[attr-defined]

import httpx2 as httpx
import msgspec

from meshpass import __version__
from meshpass._internal.addresses import is_loopback
from meshpass._internal.errors import MeshpassError
from meshpass._internal.files import MIB, read_file, read_text
from meshpass._internal.tls import load_key_pair
from meshpass_istiod.kube.exec_plugin import PluginCredential, run_plugin
from meshpass_istiod.kube.kubeconfig import ClusterEntry, Context, UserEntry

KeyPair = tuple[bytes, bytes]  # a certificate and its key, in PEM

# No request waits for a connection. Each part that makes many has a limit of its own.
_LIMITS = httpx.Limits(max_connections=None, max_keepalive_connections=64)


class Clients(NamedTuple):
    """Each watch holds a connection. Their pool is apart, or every call would search through it."""

    calls: httpx.AsyncClient
    watches: httpx.AsyncClient

    async def close(self) -> None:
        for client in self:
            await client.aclose()


class ApiConnection:
    """The HTTP clients for one context. A setting that cannot be used raises MeshpassError."""

    def __init__(self, context: Context) -> None:
        self._origin, self._user = context.origin, context.user
        self._cluster = cluster = _with_roots_read(context.cluster)
        self.url = self._url("server", _server_of(cluster, self._user), "https", "http")
        # As in kubectl, no credential goes out in plain text.
        user = self._signed_in = self._user if self.url.scheme == "https" else UserEntry()
        has_own = user.token or user.token_file or user.username or user.has_certificate
        self._plugin = None if has_own else user.exec
        self._from_plugin: PluginCredential | None = None
        self._asking = asyncio.Lock()
        self._key_pair = _key_pair_of(user)
        self._clients = [self._new_clients(self._key_pair)]
        self._authorize(user.token)

    async def clients(self) -> Clients:
        """Returns clients with a current credential. A plugin may first wait for its user."""
        if self._plugin:
            async with self._asking:
                if not _is_current(self._from_plugin):
                    await self._take(await run_plugin(self._plugin, self._cluster))
        elif self._signed_in.token_file:
            self._authorize(None)
        return self._clients[-1]

    def forget_credential(self) -> None:
        """The server refused it, so the plugin is asked for another."""
        self._from_plugin = None

    async def close(self) -> None:
        for clients in self._clients:
            await clients.close()

    async def _take(self, credential: PluginCredential) -> None:
        texts = (credential.client_certificate_data or "", credential.client_key_data or "")
        if (key_pair := (texts[0].encode(), texts[1].encode())) != self._key_pair:
            # Open connections show the earlier certificate. Calls under way may finish on them.
            self._clients.append(self._new_clients(key_pair))
            self._key_pair = key_pair
            if len(self._clients) > 2:
                await self._clients.pop(0).close()
        self._authorize(credential.token)
        self._from_plugin = credential

    def _authorize(self, token: str | None) -> None:
        user, header = self._signed_in, None
        if user.token_file:  # the kubelet replaces it, so it is read for each call
            token = read_text(Path(user.token_file), MIB)
        if token := (token or "").strip():
            # The HTTP library would quote a bad header in its error.
            if not (token.isascii() and token.isprintable()):
                raise MeshpassError(f"{self._origin}: the token is not one line of ASCII")
            header = f"Bearer {token}"
        elif user.username:
            pair = f"{user.username}:{user.password or ''}".encode()
            header = f"Basic {base64.b64encode(pair).decode()}"
        for client in self._clients[-1]:
            if header:
                client.headers["authorization"] = header
            else:
                client.headers.pop("authorization", None)

    def _new_clients(self, key_pair: KeyPair) -> Clients:
        tls, proxy = self._tls(key_pair), self._proxy()
        return Clients(self._new_client(tls, proxy), self._new_client(tls, proxy))

    def _new_client(self, tls: ssl.SSLContext, proxy: httpx.Proxy | None) -> httpx.AsyncClient:
        headers = [("user-agent", f"meshpass/{__version__}")]  # also the fields' manager
        if self._cluster.disable_compression:
            headers.append(("accept-encoding", "identity"))
        return httpx.AsyncClient(
            base_url=self.url,
            headers=httpx.Headers([*headers, *_impersonation(self._user)], encoding="utf-8"),
            verify=tls,
            proxy=proxy,
            limits=_LIMITS,
            timeout=None,
            trust_env=False,
        )

    def _tls(self, key_pair: KeyPair) -> ssl.SSLContext:
        context = _TlsContext(ssl.PROTOCOL_TLS_CLIENT)
        context.server_name = self._cluster.tls_server_name
        if self._cluster.insecure_skip_tls_verify:
            context.check_hostname, context.verify_mode = False, ssl.CERT_NONE
        elif not self._trust_cluster(context):
            context.load_default_certs()
        try:
            if any(key_pair):
                load_key_pair(context, *key_pair)
        except ssl.SSLError:
            problem = "the client certificate and key are not a pair in PEM"
            raise MeshpassError(f"{self._origin}: {problem}") from None
        return context

    def _trust_cluster(self, context: ssl.SSLContext) -> bool:
        if roots := self._cluster.certificate_authority_data:
            context.verify_flags |= ssl.VERIFY_X509_PARTIAL_CHAIN  # it may be an intermediate
            # By default Python 3.13 requires key identifiers, which older clusters' CAs lack.
            context.verify_flags &= ~ssl.VERIFY_X509_STRICT
            try:
                context.load_verify_locations(cadata=roots.decode("ascii", "ignore"))
            except (ssl.SSLError, ValueError):
                problem = "the certificate-authority is not a certificate in PEM"
                raise MeshpassError(f"{self._origin}: {problem}") from None
        return bool(roots)

    def _proxy(self) -> httpx.Proxy | None:
        setting, text = "proxy-url", self._cluster.proxy_url
        if not text:
            setting, text = f"{self.url.scheme.upper()}_PROXY", _proxy_in_environment(self.url)
        if not text:
            return None
        url, tls = self._url(setting, text, "http", "https", "socks5"), None
        if url.scheme == "https":
            self._trust_cluster(tls := ssl.create_default_context())
        return httpx.Proxy(url, ssl_context=tls)

    def _url(self, setting: str, text: str, *schemes: str) -> httpx.URL:
        with suppress(httpx.InvalidURL):
            if (url := httpx.URL(text)).scheme in schemes and url.host:
                return url
        # The text is not quoted, as it may have a password.
        expected = " or ".join(f"{scheme}://" for scheme in schemes)
        raise MeshpassError(f"{self._origin}: {setting} is not a URL that starts with {expected}")


class _TlsContext(ssl.SSLContext):
    """It sets `tls-server-name` itself, as httpx's own option is lost in a proxy's tunnel."""

    server_name: str | None = None

    def wrap_bio(
        self,
        incoming: ssl.MemoryBIO,
        outgoing: ssl.MemoryBIO,
        server_side: bool = False,
        server_hostname: str | bytes | None = None,
        session: Any = None,
    ) -> ssl.SSLObject:
        name = self.server_name or server_hostname
        return super().wrap_bio(incoming, outgoing, server_side, name, session)


def _with_roots_read(cluster: ClusterEntry) -> ClusterEntry:
    if not cluster.certificate_authority:
        return cluster
    # An empty file must fail as a bad one does, and not mean the system's roots.
    roots = read_file(Path(cluster.certificate_authority), MIB) or b"\n"
    return msgspec.structs.replace(
        cluster, certificate_authority=None, certificate_authority_data=roots
    )


def _server_of(cluster: ClusterEntry, user: UserEntry) -> str:
    if "://" in cluster.server:
        return cluster.server
    has_roots = cluster.certificate_authority_data or cluster.insecure_skip_tls_verify
    return f"{'https' if has_roots or user.has_certificate else 'http'}://{cluster.server}"


def _key_pair_of(user: UserEntry) -> KeyPair:
    if not user.has_certificate:
        return b"", b""
    return (
        user.client_certificate_data or read_file(Path(user.client_certificate or ""), MIB),
        user.client_key_data or read_file(Path(user.client_key or ""), MIB),
    )


def _is_current(credential: PluginCredential | None) -> bool:
    if credential is None:
        return False
    expiry = credential.expiration_timestamp
    return expiry is None or expiry.timestamp() > time.time()


def _impersonation(user: UserEntry) -> Iterator[tuple[str, str]]:
    if user.as_user:
        yield "impersonate-user", user.as_user
    if user.as_uid:
        yield "impersonate-uid", user.as_uid
    for group in user.as_groups or ():
        yield "impersonate-group", group
    for name, values in (user.as_user_extra or {}).items():
        yield from ((f"impersonate-extra-{quote(name, safe='')}", value) for value in values)


def _proxy_in_environment(server: httpx.URL) -> str | None:
    """Loopback is never proxied, ALL_PROXY is not read, and NO_PROXY may list networks."""
    proxies = getproxies_environment()
    is_direct = is_loopback(server.host) or proxy_bypass_environment(
        server.netloc.decode(), proxies
    )
    for entry in proxies.get("no", "").split(","):
        with suppress(ValueError):
            is_direct |= ip_address(server.host) in ip_network(entry.strip(), strict=False)
    if is_direct or not (proxy := proxies.get(server.scheme)):
        return None
    return proxy if "://" in proxy else f"http://{proxy}"
