from google.protobuf.internal import containers as _containers
from google.protobuf import descriptor as _descriptor
from google.protobuf import message as _message
from collections.abc import Iterable as _Iterable
from typing import ClassVar as _ClassVar, Optional as _Optional

DESCRIPTOR: _descriptor.FileDescriptor

class RootBundle(_message.Message):
    __slots__ = ("ca_certificates_pem", "mesh_roots_pem", "retired_roots_pem", "signing_roots_pem", "generation", "wants_compliance")
    CA_CERTIFICATES_PEM_FIELD_NUMBER: _ClassVar[int]
    MESH_ROOTS_PEM_FIELD_NUMBER: _ClassVar[int]
    RETIRED_ROOTS_PEM_FIELD_NUMBER: _ClassVar[int]
    SIGNING_ROOTS_PEM_FIELD_NUMBER: _ClassVar[int]
    GENERATION_FIELD_NUMBER: _ClassVar[int]
    WANTS_COMPLIANCE_FIELD_NUMBER: _ClassVar[int]
    ca_certificates_pem: _containers.RepeatedScalarFieldContainer[str]
    mesh_roots_pem: _containers.RepeatedScalarFieldContainer[str]
    retired_roots_pem: _containers.RepeatedScalarFieldContainer[str]
    signing_roots_pem: _containers.RepeatedScalarFieldContainer[str]
    generation: int
    wants_compliance: bool
    def __init__(self, ca_certificates_pem: _Optional[_Iterable[str]] = ..., mesh_roots_pem: _Optional[_Iterable[str]] = ..., retired_roots_pem: _Optional[_Iterable[str]] = ..., signing_roots_pem: _Optional[_Iterable[str]] = ..., generation: _Optional[int] = ..., wants_compliance: _Optional[bool] = ...) -> None: ...
