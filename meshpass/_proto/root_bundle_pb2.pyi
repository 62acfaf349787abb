from google.protobuf.internal import containers as _containers
from google.protobuf import descriptor as _descriptor
from google.protobuf import message as _message
from collections.abc import Iterable as _Iterable, Mapping as _Mapping
from typing import ClassVar as _ClassVar, Optional as _Optional, Union as _Union

DESCRIPTOR: _descriptor.FileDescriptor

class RootBundle(_message.Message):
    __slots__ = ("ca_certificates_pem", "mesh_roots_pem", "retired_roots_pem", "signing_roots_pem", "generation", "wants_compliance", "revoked", "takes_reports", "jwt_bundles", "federation")
    CA_CERTIFICATES_PEM_FIELD_NUMBER: _ClassVar[int]
    MESH_ROOTS_PEM_FIELD_NUMBER: _ClassVar[int]
    RETIRED_ROOTS_PEM_FIELD_NUMBER: _ClassVar[int]
    SIGNING_ROOTS_PEM_FIELD_NUMBER: _ClassVar[int]
    GENERATION_FIELD_NUMBER: _ClassVar[int]
    WANTS_COMPLIANCE_FIELD_NUMBER: _ClassVar[int]
    REVOKED_FIELD_NUMBER: _ClassVar[int]
    TAKES_REPORTS_FIELD_NUMBER: _ClassVar[int]
    JWT_BUNDLES_FIELD_NUMBER: _ClassVar[int]
    FEDERATION_FIELD_NUMBER: _ClassVar[int]
    ca_certificates_pem: _containers.RepeatedScalarFieldContainer[str]
    mesh_roots_pem: _containers.RepeatedScalarFieldContainer[str]
    retired_roots_pem: _containers.RepeatedScalarFieldContainer[str]
    signing_roots_pem: _containers.RepeatedScalarFieldContainer[str]
    generation: int
    wants_compliance: bool
    revoked: RevokedIdentities
    takes_reports: bool
    jwt_bundles: JwtBundles
    federation: Federation
    def __init__(self, ca_certificates_pem: _Optional[_Iterable[str]] = ..., mesh_roots_pem: _Optional[_Iterable[str]] = ..., retired_roots_pem: _Optional[_Iterable[str]] = ..., signing_roots_pem: _Optional[_Iterable[str]] = ..., generation: _Optional[int] = ..., wants_compliance: _Optional[bool] = ..., revoked: _Optional[_Union[RevokedIdentities, _Mapping]] = ..., takes_reports: _Optional[bool] = ..., jwt_bundles: _Optional[_Union[JwtBundles, _Mapping]] = ..., federation: _Optional[_Union[Federation, _Mapping]] = ...) -> None: ...

class Federation(_message.Message):
    __slots__ = ("own_domains", "bundles")
    OWN_DOMAINS_FIELD_NUMBER: _ClassVar[int]
    BUNDLES_FIELD_NUMBER: _ClassVar[int]
    own_domains: _containers.RepeatedScalarFieldContainer[str]
    bundles: _containers.RepeatedCompositeFieldContainer[FederatedBundle]
    def __init__(self, own_domains: _Optional[_Iterable[str]] = ..., bundles: _Optional[_Iterable[_Union[FederatedBundle, _Mapping]]] = ...) -> None: ...

class FederatedBundle(_message.Message):
    __slots__ = ("trust_domain", "roots_pem")
    TRUST_DOMAIN_FIELD_NUMBER: _ClassVar[int]
    ROOTS_PEM_FIELD_NUMBER: _ClassVar[int]
    trust_domain: str
    roots_pem: str
    def __init__(self, trust_domain: _Optional[str] = ..., roots_pem: _Optional[str] = ...) -> None: ...

class JwtBundles(_message.Message):
    __slots__ = ("bundles",)
    BUNDLES_FIELD_NUMBER: _ClassVar[int]
    bundles: _containers.RepeatedCompositeFieldContainer[JwtBundle]
    def __init__(self, bundles: _Optional[_Iterable[_Union[JwtBundle, _Mapping]]] = ...) -> None: ...

class JwtBundle(_message.Message):
    __slots__ = ("trust_domain", "jwks")
    TRUST_DOMAIN_FIELD_NUMBER: _ClassVar[int]
    JWKS_FIELD_NUMBER: _ClassVar[int]
    trust_domain: str
    jwks: bytes
    def __init__(self, trust_domain: _Optional[str] = ..., jwks: _Optional[bytes] = ...) -> None: ...

class ConsumerReport(_message.Message):
    __slots__ = ("fault", "delay", "until")
    FAULT_FIELD_NUMBER: _ClassVar[int]
    DELAY_FIELD_NUMBER: _ClassVar[int]
    UNTIL_FIELD_NUMBER: _ClassVar[int]
    fault: str
    delay: str
    until: int
    def __init__(self, fault: _Optional[str] = ..., delay: _Optional[str] = ..., until: _Optional[int] = ...) -> None: ...

class RevokedIdentities(_message.Message):
    __slots__ = ("spiffe_ids", "serial")
    SPIFFE_IDS_FIELD_NUMBER: _ClassVar[int]
    SERIAL_FIELD_NUMBER: _ClassVar[int]
    spiffe_ids: _containers.RepeatedScalarFieldContainer[str]
    serial: int
    def __init__(self, spiffe_ids: _Optional[_Iterable[str]] = ..., serial: _Optional[int] = ...) -> None: ...

class RevocationsResponse(_message.Message):
    __slots__ = ("revoked",)
    REVOKED_FIELD_NUMBER: _ClassVar[int]
    revoked: RevokedIdentities
    def __init__(self, revoked: _Optional[_Union[RevokedIdentities, _Mapping]] = ...) -> None: ...
