"""What several kinds share: headers, port protocols, TLS parameters and workload names."""
