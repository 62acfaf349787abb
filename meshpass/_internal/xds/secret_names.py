"""The names under which SDS serves a workload's identity."""

IDENTITY = "default"
ROOTS = "ROOTCA"

# With this header on its stream, a client gets the federated trust domains' roots in ROOTS too.
# Other agents ignore the header, and so give only the mesh's own roots.
FEDERATION_HEADER = "meshpass-federation"
FOR_NAMED_PEERS = "validator"  # every domain's anchors, in Envoy's SPIFFE certificate validator
# The same, and it adds those domains to the names that Envoy accepts. They are not in the listener,
# as under another agent the mesh's own and extra roots could then vouch for them.
FOR_ANY_PEER = "validator-and-names"
AS_PUBLISHED = "roots"  # the same message, with only the other domains, and their roots unchanged
