"""The certificates that gateways name by `credentialName`."""
