"""Istio's own programs, as peers. MESHPASS_UPSTREAM names the folder that holds them."""

import os
from pathlib import Path

import pytest

from tests.support.programs import Agent

VARIABLE = "MESHPASS_UPSTREAM"
FOLDER = Path(os.environ[VARIABLE]).absolute() if os.environ.get(VARIABLE) else None

needs_upstream = pytest.mark.skipif(
    FOLDER is None,
    reason=f"set {VARIABLE} to a folder with Istio's pilot-agent, pilot-discovery, istioctl "
    "and envoy_bootstrap.json",
)


class UpstreamAgent(Agent):
    def __init__(self, *arguments, **options):
        super().__init__(*arguments, **options)
        self.command[0] = FOLDER / "pilot-agent"
        self.variables |= {
            "CLOUD_PLATFORM": "none",  # or it probes the clouds' metadata addresses
            "ISTIO_BOOTSTRAP": FOLDER / "envoy_bootstrap.json",
        }
