"""Probes the application for the kubelet, which cannot get past mutual TLS."""

import hmac

from meshpass._internal.errors import MeshpassError
from meshpass._internal.logs import get_logger, printable
from meshpass._internal.outage import Outage
from meshpass._internal.sidecar.ports import HOOK_KEY_HEADER
from meshpass_agent.health.prober import HealthProber
from meshpass_agent.http.server import HttpRequest, HttpResponse
from meshpass_agent.http.wire import Headers, header_value
from meshpass_agent.plan.start_plan import StartPlan
from meshpass_agent.settings.readiness_probe import ExecProbe, Grpc, HttpGet

log = get_logger("probes")

# These describe the kubelet's own connection and body.
_NOT_PASSED_ON = frozenset(
    b"accept-encoding connection content-length expect keep-alive proxy-connection te trailer "
    b"transfer-encoding upgrade".split()
)
# An application believes these to be from its proxy, or lets them choose another path or method.
_ONLY_IF_DECLARED = frozenset(
    b"x-forwarded-client-cert x-original-url x-rewrite-url x-http-method x-http-method-override "
    b"x-method-override".split()
)
_HOOK_KEY = HOOK_KEY_HEADER.encode()


class AppProbeRoute:
    """Answers one route of the status port by probing the application."""

    def __init__(self, plan: StartPlan, route: str) -> None:
        action, self._timeout = plan.config.status.app_probes[route]
        assert not isinstance(action, ExecProbe)
        # Only ever this pod: the route is open to anyone.
        self._action = action if isinstance(action, Grpc) else action._replace(host="")
        headers = action.headers if isinstance(action, HttpGet) else ()
        declared = {name.encode(): value.encode() for name, value in headers}
        self._key = declared.get(_HOOK_KEY)
        self._declared = [item for item in declared.items() if item[0] in _ONLY_IF_DECLARED]
        self._prober = HealthProber(plan, plan.config.proxy.instance_ip)
        self._status_port = b":%d" % plan.config.proxy_config.status_port
        self._outage = Outage(log, f"{route} fails", f"{route} is answered again")

    async def handle(self, request: HttpRequest) -> HttpResponse:
        given = header_value(request.headers, _HOOK_KEY).encode()
        if self._key and not hmac.compare_digest(given, self._key):
            return HttpResponse(403, b"only the kubelet may run this hook\n")
        try:
            status = await self._prober.probe(self._action, self._timeout, self._headers(request))
        except MeshpassError as error:
            self._outage.report(error)
            return HttpResponse(500, f"{printable(str(error))}\n".encode())
        self._outage.clear()
        if status in (204, 205):  # These may have no body.
            return HttpResponse(status)
        # The caller has passed no policy, so it never gets the application's body or headers.
        reason = f"the application answered {status}\n".encode()
        return HttpResponse(200 if 300 <= status < 400 else status, reason)

    def _headers(self, request: HttpRequest) -> Headers:
        """The kubelet sends the probe's own `httpHeaders`."""
        return self._declared + [
            (name, self._host(value) if name == b"host" else value)
            for name, value in request.headers
            if name not in _NOT_PASSED_ON and name not in _ONLY_IF_DECLARED and name != _HOOK_KEY
        ]

    def _host(self, asked: bytes) -> bytes:
        if not asked.endswith(self._status_port):
            return asked
        return b"%s:%d" % (asked.removesuffix(self._status_port), self._action.port)
