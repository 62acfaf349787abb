from google.protobuf.internal import containers as _containers
from google.protobuf import descriptor as _descriptor
from google.protobuf import message as _message
from collections.abc import Iterable as _Iterable, Mapping as _Mapping
from typing import ClassVar as _ClassVar, Optional as _Optional, Union as _Union

DESCRIPTOR: _descriptor.FileDescriptor

class ScopeCopy(_message.Message):
    __slots__ = ("type_url", "nonce", "shards", "manifest")
    TYPE_URL_FIELD_NUMBER: _ClassVar[int]
    NONCE_FIELD_NUMBER: _ClassVar[int]
    SHARDS_FIELD_NUMBER: _ClassVar[int]
    MANIFEST_FIELD_NUMBER: _ClassVar[int]
    type_url: str
    nonce: str
    shards: _containers.RepeatedCompositeFieldContainer[CopyShard]
    manifest: CopyManifest
    def __init__(self, type_url: _Optional[str] = ..., nonce: _Optional[str] = ..., shards: _Optional[_Iterable[_Union[CopyShard, _Mapping]]] = ..., manifest: _Optional[_Union[CopyManifest, _Mapping]] = ...) -> None: ...

class CopyManifest(_message.Message):
    __slots__ = ("layers",)
    LAYERS_FIELD_NUMBER: _ClassVar[int]
    layers: _containers.RepeatedCompositeFieldContainer[CopyLayer]
    def __init__(self, layers: _Optional[_Iterable[_Union[CopyLayer, _Mapping]]] = ...) -> None: ...

class CopyLayer(_message.Message):
    __slots__ = ("digests",)
    DIGESTS_FIELD_NUMBER: _ClassVar[int]
    digests: _containers.RepeatedScalarFieldContainer[str]
    def __init__(self, digests: _Optional[_Iterable[str]] = ...) -> None: ...

class CopyShard(_message.Message):
    __slots__ = ("digest", "index", "entries")
    DIGEST_FIELD_NUMBER: _ClassVar[int]
    INDEX_FIELD_NUMBER: _ClassVar[int]
    ENTRIES_FIELD_NUMBER: _ClassVar[int]
    digest: str
    index: bytes
    entries: bytes
    def __init__(self, digest: _Optional[str] = ..., index: _Optional[bytes] = ..., entries: _Optional[bytes] = ...) -> None: ...

class CopyEntries(_message.Message):
    __slots__ = ("entries",)
    ENTRIES_FIELD_NUMBER: _ClassVar[int]
    entries: _containers.RepeatedCompositeFieldContainer[CopyEntry]
    def __init__(self, entries: _Optional[_Iterable[_Union[CopyEntry, _Mapping]]] = ...) -> None: ...

class CopyEntry(_message.Message):
    __slots__ = ("type_url", "keys", "name", "body")
    TYPE_URL_FIELD_NUMBER: _ClassVar[int]
    KEYS_FIELD_NUMBER: _ClassVar[int]
    NAME_FIELD_NUMBER: _ClassVar[int]
    BODY_FIELD_NUMBER: _ClassVar[int]
    type_url: str
    keys: _containers.RepeatedScalarFieldContainer[str]
    name: str
    body: bytes
    def __init__(self, type_url: _Optional[str] = ..., keys: _Optional[_Iterable[str]] = ..., name: _Optional[str] = ..., body: _Optional[bytes] = ...) -> None: ...
