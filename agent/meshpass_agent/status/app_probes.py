"""Probes the application for the kubelet, which cannot get past mutual TLS."""

from meshpass._internal.errors import MeshpassError
from meshpass._internal.logs import get_logger, printable
from meshpass._internal.outage import Outage
from meshpass_agent.health.prober import Prober
from meshpass_agent.http.server import Request, Response
from meshpass_agent.http.wire import Headers
from meshpass_agent.plan import Plan
from meshpass_agent.settings.readiness_probe import Exec, Grpc

log = get_logger("probes")

# These describe the kubelet's own connection and body.
_NOT_PASSED_ON = frozenset(
    b"accept-encoding connection content-length expect keep-alive proxy-connection te trailer "
    b"transfer-encoding upgrade".split()
)


class AppProbeRoute:
    def __init__(self, plan: Plan, route: str) -> None:
        action, self._timeout = plan.config.status.app_probes[route]
        assert not isinstance(action, Exec)
        # Only ever this pod: the route is open to anyone.
        self._action = action if isinstance(action, Grpc) else action._replace(host="")
        self._prober = Prober(plan, plan.config.proxy.instance_ip)
        self._status_port = b":%d" % plan.config.proxy_config.status_port
        self._outage = Outage(log, f"{route} fails", f"{route} is answered again")

    async def handle(self, request: Request) -> Response:
        try:
            status = await self._prober.probe(self._action, self._timeout, self._headers(request))
        except MeshpassError as error:
            self._outage.report(error)
            return Response(500, f"{printable(str(error))}\n".encode())
        self._outage.clear()
        if status in (204, 205):  # These may have no body.
            return Response(status)
        # The caller has passed no policy, so it never gets the application's body or headers.
        reason = f"the application answered {status}\n".encode()
        return Response(200 if 300 <= status < 400 else status, reason)

    def _headers(self, request: Request) -> Headers:
        """The kubelet sends the probe's own `httpHeaders`."""
        return [
            (name, self._host(value) if name == b"host" else value)
            for name, value in request.headers
            if name not in _NOT_PASSED_ON
        ]

    def _host(self, asked: bytes) -> bytes:
        if not asked.endswith(self._status_port):
            return asked
        return b"%s:%d" % (asked.removesuffix(self._status_port), self._action.port)
