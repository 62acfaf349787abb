"""The shape of what the webhooks read. Objects stay as JSON, so unknown fields pass unharmed."""

from typing import Any, TypeVar

import msgspec

from meshpass._internal.errors import MeshpassError
from meshpass_istiod.config.conversion import InvalidError, convert
from meshpass_istiod.config.fields import Labels
from meshpass_istiod.config.mesh.label_selectors import LabelSelector

M = TypeVar("M")


def verify_shape(content: Any, model: type[M], origin: str = "the object") -> M:
    try:
        return convert(content, model)
    except InvalidError as error:
        raise MeshpassError(f"{origin}: {error.finding}") from None


class _Shape(msgspec.Struct, rename="camel", frozen=True):
    pass


class _Named(_Shape, frozen=True):
    name: str


class _Variable(_Named, frozen=True):
    value: str = ""


class _Mount(_Named, frozen=True):
    mount_path: str


class _Port(_Shape, frozen=True):
    container_port: int
    name: str = ""


class _Target(_Shape, frozen=True):
    port: int | str
    path: str = ""


class _Handler(_Shape, frozen=True):
    http_get: _Target = _Target(0)
    tcp_socket: _Target = _Target(0)
    grpc: _Target = _Target(0)


class _Lifecycle(_Shape, frozen=True):
    post_start: _Handler = _Handler()
    pre_stop: _Handler = _Handler()


class _Security(_Shape, frozen=True):
    run_as_user: int = 0
    run_as_group: int = 0
    sysctls: tuple[_Named, ...] = ()


class _Container(_Named, frozen=True):
    image: str = ""
    env: tuple[_Variable, ...] = ()
    ports: tuple[_Port, ...] = ()
    volume_mounts: tuple[_Mount, ...] = ()
    security_context: _Security = _Security()
    readiness_probe: _Handler = _Handler()
    liveness_probe: _Handler = _Handler()
    startup_probe: _Handler = _Handler()
    lifecycle: _Lifecycle = _Lifecycle()


class _Owner(_Named, frozen=True):
    kind: str
    controller: bool = False


class _Metadata(_Shape, frozen=True):
    name: str = ""
    generate_name: str = ""
    labels: Labels = {}
    annotations: Labels = {}
    owner_references: tuple[_Owner, ...] = ()


class _Spec(_Shape, frozen=True):
    containers: tuple[_Container, ...]
    init_containers: tuple[_Container, ...] = ()
    volumes: tuple[_Named, ...] = ()
    image_pull_secrets: tuple[Labels, ...] = ()
    security_context: _Security = _Security()


class _Webhook(_Named, frozen=True):
    namespace_selector: LabelSelector = LabelSelector()
    object_selector: LabelSelector = LabelSelector()


class WebhookConfigurationShape(_Shape, frozen=True):
    metadata: _Metadata
    webhooks: tuple[_Webhook, ...] = ()


class PodShape(_Shape, frozen=True):
    metadata: _Metadata
    spec: _Spec
