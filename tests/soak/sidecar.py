"""An agent and its Envoy, in a pod."""

import time
from datetime import datetime

from tests.soak.record import Record, Span
from tests.support.programs import Agent
from tests.support.web import fetch


class Sidecar(Agent):
    def __init__(self, folder, replica, name, pod, **variables):
        super().__init__(folder, replica, account=name, envoy=True, **variables)
        self.pod, self.record = pod, Record()

    def status(self, path):
        return self.pod.call(fetch, self.proxy_config["statusPort"], path)

    def admin(self, path):
        return self.pod.call(fetch, self.proxy_config["proxyAdminPort"], path)

    def clusters(self):
        """Envoy's list of them, as text."""
        return self.admin("/clusters").text

    def restart(self):
        downtime = Span(time.time())
        self.kill()
        self.record.downtimes.append(downtime)
        self.start()

    def look(self):
        """Ask Envoy itself: what the agent believes, or istiod, would excuse their own faults."""
        if self.record.is_down and self.readiness().status == 200:
            self.record.downtimes[-1].end = time.time()
        reply = self.admin("/certs")
        held = reply.json.get("certificates", ()) if reply.status == 200 else ()
        ends = [leaf["expiration_time"] for item in held for leaf in item.get("cert_chain", ())]
        expiry = datetime.fromisoformat(min(ends)).timestamp() if ends else None
        self.record.note_certificate(expiry, time.time())
