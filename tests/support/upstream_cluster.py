"""Istio's own istiod on a real API server."""

from tests.support import upstream
from tests.support.cluster import ClusterIstiod


class UpstreamClusterIstiod(ClusterIstiod):
    """It listens on loopback alone, and serves no webhook."""

    def __init__(self, folder, cluster, *flags, **variables):
        super().__init__(folder, cluster)
        self.command = [
            *(upstream.FOLDER / "pilot-discovery", "discovery"),
            f"--kubeconfig={cluster.kubeconfig}",
            *(f"--secureGRPCAddr={self.address}", f"--httpAddr=127.0.0.1:{self.http_port}"),
            *("--grpcAddr=", "--monitoringAddr=", "--httpsAddr=", "--ctrlz_port=0"),
            "--shutdownDuration=1ms",
            *flags,
        ]
        self.variables = {
            "CLOUD_PLATFORM": "none",  # or it probes the clouds' metadata addresses
            "POD_NAMESPACE": "istio-system",
            "ISTIOD_CUSTOM_HOST": "127.0.0.1",
            "INJECT_ENABLED": "false",
            "INJECTION_WEBHOOK_CONFIG_NAME": "",
            "VALIDATION_ENABLED": "false",
            "VALIDATION_WEBHOOK_CONFIG_NAME": "",
            # Stock Envoy lacks these two filters.
            "PILOT_ENABLE_METADATA_EXCHANGE": "false",
            "PILOT_ENABLE_ALPN_FILTER": "false",
            **variables,
        }


class TunedClusterIstiod(UpstreamClusterIstiod):
    """With its rate limits and its debounce lifted."""

    def __init__(self, folder, cluster):
        super().__init__(
            folder,
            cluster,
            *("--kubernetesApiQPS=10000", "--kubernetesApiBurst=10000"),
            PILOT_MAX_REQUESTS_PER_SECOND=10000,
            PILOT_DEBOUNCE_AFTER="1ms",
        )
