"""Which namespace owns a host or an address, and what that keeps other namespaces from."""
