from convd.v1 import service_pb2 as _service_pb2
from google.protobuf.internal import containers as _containers
from google.protobuf import descriptor as _descriptor
from google.protobuf import message as _message
from typing import ClassVar as _ClassVar, Iterable as _Iterable, Mapping as _Mapping, Optional as _Optional, Union as _Union

DESCRIPTOR: _descriptor.FileDescriptor

class LocalRequest(_message.Message):
    __slots__ = ("id", "run", "allocate_bytes", "ping", "cancel", "release", "region", "offsets", "lengths", "half_copied")
    ID_FIELD_NUMBER: _ClassVar[int]
    RUN_FIELD_NUMBER: _ClassVar[int]
    ALLOCATE_BYTES_FIELD_NUMBER: _ClassVar[int]
    PING_FIELD_NUMBER: _ClassVar[int]
    CANCEL_FIELD_NUMBER: _ClassVar[int]
    RELEASE_FIELD_NUMBER: _ClassVar[int]
    REGION_FIELD_NUMBER: _ClassVar[int]
    OFFSETS_FIELD_NUMBER: _ClassVar[int]
    LENGTHS_FIELD_NUMBER: _ClassVar[int]
    HALF_COPIED_FIELD_NUMBER: _ClassVar[int]
    id: int
    run: _service_pb2.RunRequest
    allocate_bytes: int
    ping: bool
    cancel: bool
    release: Release
    region: int
    offsets: _containers.RepeatedScalarFieldContainer[int]
    lengths: _containers.RepeatedScalarFieldContainer[int]
    half_copied: bool
    def __init__(self, id: _Optional[int] = ..., run: _Optional[_Union[_service_pb2.RunRequest, _Mapping]] = ..., allocate_bytes: _Optional[int] = ..., ping: bool = ..., cancel: bool = ..., release: _Optional[_Union[Release, _Mapping]] = ..., region: _Optional[int] = ..., offsets: _Optional[_Iterable[int]] = ..., lengths: _Optional[_Iterable[int]] = ..., half_copied: bool = ...) -> None: ...

class Release(_message.Message):
    __slots__ = ("retire",)
    RETIRE_FIELD_NUMBER: _ClassVar[int]
    retire: bool
    def __init__(self, retire: bool = ...) -> None: ...

class LocalReply(_message.Message):
    __slots__ = ("id", "outcome", "region_bytes", "offsets", "lengths", "copy")
    ID_FIELD_NUMBER: _ClassVar[int]
    OUTCOME_FIELD_NUMBER: _ClassVar[int]
    REGION_BYTES_FIELD_NUMBER: _ClassVar[int]
    OFFSETS_FIELD_NUMBER: _ClassVar[int]
    LENGTHS_FIELD_NUMBER: _ClassVar[int]
    COPY_FIELD_NUMBER: _ClassVar[int]
    id: int
    outcome: _service_pb2.RunOutcome
    region_bytes: int
    offsets: _containers.RepeatedScalarFieldContainer[int]
    lengths: _containers.RepeatedScalarFieldContainer[int]
    copy: bool
    def __init__(self, id: _Optional[int] = ..., outcome: _Optional[_Union[_service_pb2.RunOutcome, _Mapping]] = ..., region_bytes: _Optional[int] = ..., offsets: _Optional[_Iterable[int]] = ..., lengths: _Optional[_Iterable[int]] = ..., copy: bool = ...) -> None: ...

class ClientPacket(_message.Message):
    __slots__ = ("requests",)
    REQUESTS_FIELD_NUMBER: _ClassVar[int]
    requests: _containers.RepeatedCompositeFieldContainer[LocalRequest]
    def __init__(self, requests: _Optional[_Iterable[_Union[LocalRequest, _Mapping]]] = ...) -> None: ...

class ServerPacket(_message.Message):
    __slots__ = ("replies",)
    REPLIES_FIELD_NUMBER: _ClassVar[int]
    replies: _containers.RepeatedCompositeFieldContainer[LocalReply]
    def __init__(self, replies: _Optional[_Iterable[_Union[LocalReply, _Mapping]]] = ...) -> None: ...
