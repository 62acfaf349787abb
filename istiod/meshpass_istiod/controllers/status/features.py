"""The features that a GatewayClass reports, by the names that the conformance suite gives them."""

SUPPORTED_FEATURES = (
    "GRPCRoute",
    "Gateway",
    "GatewayAddressEmpty",
    "GatewayInfrastructurePropagation",
    "GatewayPort8080",
    "GatewayStaticAddresses",
    "HTTPRoute",
    "ReferenceGrant",
    "TLSRoute",
)
