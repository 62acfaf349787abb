"""Pieces that several of Envoy's resources have. A dict stands for the message of its field."""

from typing import Any

from google.protobuf.any_pb2 import Any as AnyMessage
from google.protobuf.duration_pb2 import Duration
from google.protobuf.message import Message

from meshpass._internal.addresses import Address
from meshpass._internal.durations import parse_duration

Fields = dict[str, Any]

FROM_ADS: Fields = {"ads": {}, "resource_api_version": "V3", "initial_fetch_timeout": {}}


def packed(message: Message) -> AnyMessage:
    body = AnyMessage()
    body.Pack(message, deterministic=True)
    return body


def extension(name: str, config: Message) -> Fields:
    return {"name": name, "typed_config": packed(config)}


def duration(text: str | None) -> Duration | None:
    if text is None:
        return None
    seconds, micros = divmod(round(parse_duration(text) * 10**6), 10**6)
    return Duration(seconds=seconds, nanos=micros * 1000)


def socket_address(address: Address) -> Fields:
    return {"socket_address": {"address": address.host, "port_value": address.port}}
