"""Istio's own programs, as peers. MESHPASS_UPSTREAM names the folder that holds them."""

import copy
import json
import os
import socket
import time
from pathlib import Path

import jwt
import pytest
import yaml
from cryptography.hazmat.primitives.asymmetric import rsa

from tests.support import pki
from tests.support.programs import Agent, Istiod, save
from tests.support.waiting import until
from tests.support.web import Application

VARIABLE = "MESHPASS_UPSTREAM"
FOLDER = Path(os.environ[VARIABLE]).absolute() if os.environ.get(VARIABLE) else None

needs_upstream = pytest.mark.upstream


class UpstreamAgent(Agent):
    def __init__(self, *arguments, **options):
        super().__init__(*arguments, **options)
        self.command[0] = FOLDER / "pilot-agent"
        self.variables |= {
            "CLOUD_PLATFORM": "none",  # or it probes the clouds' metadata addresses
            "ISTIO_BOOTSTRAP": FOLDER / "envoy_bootstrap.json",
        }


class UpstreamIstiod(Istiod):
    """With no cluster: it signs with a given root, and trusts a token key that is served here."""

    def __init__(self, folder, host="127.0.0.1", **variables):
        super().__init__(folder)
        self._host, self.address = host, f"{host}:{self.port}"
        self._token_key = rsa.generate_private_key(65537, 2048)
        self._keys = Application()
        public = json.loads(jwt.algorithms.RSAAlgorithm.to_jwk(self._token_key.public_key()))
        self._keys.routes["/keys"] = lambda _: (200, json.dumps({"keys": [public]}).encode(), {})
        self.authority = pki.Authority()
        for name in ("ca-cert.pem", "root-cert.pem", "cert-chain.pem"):
            save(folder / "etc/cacerts" / name, self.root_pem)
        save(folder / "etc/cacerts/ca-key.pem", pki.key_pem(self.authority.key))
        rule = {"issuer": "tests", "jwks_uri": f"http://127.0.0.1:{self._keys.port}/keys"}
        self.command = [
            *(
                FOLDER / "pilot-discovery",
                "discovery",
                "--registries=",
                f"--configDir={self.config}",
            ),
            *(f"--secureGRPCAddr={self.address}", f"--httpAddr=127.0.0.1:{self.http_port}"),
            *("--grpcAddr=", "--monitoringAddr=", "--httpsAddr=", "--ctrlz_port=0"),
            "--shutdownDuration=1ms",
        ]
        self.variables = {
            "CLOUD_PLATFORM": "none",
            "JWT_RULE": json.dumps(rule | {"audiences": ["istio-ca"]}),
            "ISTIOD_CUSTOM_HOST": host,
            # Stock Envoy lacks these two filters.
            "PILOT_ENABLE_METADATA_EXCHANGE": "false",
            "PILOT_ENABLE_ALPN_FILTER": "false",
            **variables,
        }

    @property
    def root_pem(self):
        return pki.pem_of(self.authority.root)

    def ready(self, new_socket=socket.socket):
        """With no cluster its /ready never passes, but this port opens once it has synced."""

        def is_open():
            with new_socket() as probe:
                return probe.connect_ex((self._host, self.port)) == 0

        self.until(is_open, "Istio's istiod to listen")
        if any("ServiceEntry" in path.read_text() for path in self.config.iterdir()):
            try:
                until(lambda: "Cache Update" in self.log, within=3)
            except AssertionError:  # now and then it starts with none of its files' services
                self.kill()
                return self.start().ready(new_socket)
        return self

    def token(self, namespace="shop", account="web", lifetime=3600):
        subject = f"system:serviceaccount:{namespace}:{account}"
        claims = {
            "iss": "tests",
            "aud": ["istio-ca"],
            "sub": subject,
            "exp": int(time.time()) + lifetime,
        }
        return jwt.encode(claims, self._token_key, "RS256")

    def apply(self, *objects, name="mesh.yaml"):
        """With no cluster it selects no WorkloadEntry, so each goes inside its ServiceEntry."""
        entries = {
            item["metadata"]["name"]: item["spec"]
            for item in objects
            if item["kind"] == "WorkloadEntry"
        }
        others = [copy.deepcopy(item) for item in objects if item["kind"] != "WorkloadEntry"]
        for item in others:
            if item["kind"] == "ServiceEntry" and (entry := entries.get(item["metadata"]["name"])):
                del item["spec"]["workloadSelector"]
                item["spec"]["endpoints"] = [entry]
        (self.config / name).write_text(yaml.safe_dump_all(others))

    def close(self):
        self.stop()
        self._keys.close()
