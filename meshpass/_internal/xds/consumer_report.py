"""What an agent tells istiod about the programs that use its certificate."""

from typing import Any, NamedTuple, Self

from google.protobuf.message import DecodeError

from meshpass._internal.errors import MeshpassError
from meshpass._internal.xds.type_urls import CONSUMER_REPORT
from meshpass._proto import root_bundle_pb2
from meshpass._proto.discovery_pb2 import DiscoveryRequest

_LONGEST_TEXT = 300  # the replicas' reports of a rotation quote it, and share a ConfigMap


class ConsumerReport(NamedTuple):
    """See the message of this name in root_bundle.proto."""

    fault: str = ""
    delay: str = ""
    until: int = 0

    def as_request(self) -> bytes:
        # A path in the text need not be UTF-8.
        fault, delay = (text.encode(errors="replace").decode() for text in self[:2])
        until = min(max(self.until, 0), 2**32 - 1)
        request = DiscoveryRequest(type_url=CONSUMER_REPORT)
        request.error_detail.details.add().Pack(
            root_bundle_pb2.ConsumerReport(fault=fault, delay=delay, until=until)
        )
        payload: bytes = request.SerializeToString()
        return payload

    @classmethod
    def in_request(cls, request: Any) -> Self:
        try:
            message = root_bundle_pb2.ConsumerReport.FromString(
                request.error_detail.details[0].value
            )
        except (IndexError, DecodeError):
            raise MeshpassError("its report on its consumers cannot be read") from None
        return cls(message.fault[:_LONGEST_TEXT], message.delay[:_LONGEST_TEXT], message.until)
