"""Merges a patch's value into one of Envoy's messages."""

from collections.abc import Iterable
from typing import Any

from meshpass_istiod.config.envoy_filter.envoy_types import message_class
from meshpass_istiod.ir.patches import Patch


def value_of(patch: Patch, like: Any) -> Any:
    """Returns a new copy of the patch's value, which has the type of the given message."""
    return type(like).FromString(patch.value)


def merge(target: Any, value: Any, patch: Patch) -> None:
    """Follows protobuf's rules, but replaces a duration, a wrapped value or an `Any` as a whole.

    By those rules `1s` would keep the nanoseconds of `0.5s`, and `false` could not replace `true`.
    """
    replaces_lists = patch.operation == "MERGE_AND_REPLACE_LIST"
    for field, given in value.ListFields():
        own, kind = getattr(target, field.name), field.message_type
        if kind and kind.GetOptions().map_entry:
            for key in given:
                own.pop(key, None)
            own.MergeFrom(given)
        elif field.is_repeated:
            if replaces_lists:
                del own[:]
            own.extend(given)
        elif kind is None:
            setattr(target, field.name, given)
        else:
            own.SetInParent()
            if kind.full_name.startswith("google.protobuf.") and kind.name != "Struct":
                own.CopyFrom(given)
            else:
                merge(own, given, patch)


def merge_packed(target: Any, value: Any, patch: Patch) -> bool:
    """Merges the contents of two `Any` messages. Returns False if their types differ."""
    kind = message_class(value.TypeName()) if target.type_url == value.type_url else None
    if kind is None:
        return False
    merge(message := kind.FromString(target.value), kind.FromString(value.value), patch)
    target.value = message.SerializeToString(deterministic=True)
    return True


def merge_with_sockets(target: Any, sockets: Iterable[Any], patch: Patch) -> None:
    """Merges into a filter chain or a cluster, and into its transport sockets of the same type."""
    value = value_of(patch, target)
    given = value.transport_socket.typed_config
    if [item for item in sockets if merge_packed(item.typed_config, given, patch)]:
        value.ClearField("transport_socket")
    merge(target, value, patch)
