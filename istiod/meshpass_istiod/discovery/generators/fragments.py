"""Pieces that several of Envoy's resources have. A dict stands for the message of its field."""

from typing import Any

from google.protobuf.any_pb2 import Any as AnyMessage
from google.protobuf.message import Message

from meshpass._internal.addresses import Address

Fields = dict[str, Any]

FROM_ADS: Fields = {"ads": {}, "resource_api_version": "V3", "initial_fetch_timeout": {}}


def packed(message: Message) -> AnyMessage:
    body = AnyMessage()
    body.Pack(message, deterministic=True)
    return body


def extension(name: str, config: Message) -> Fields:
    return {"name": name, "typed_config": packed(config)}


def socket_address(address: Address) -> Fields:
    return {"socket_address": {"address": address.host, "port_value": address.port}}
