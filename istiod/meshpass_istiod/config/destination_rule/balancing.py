"""How a DestinationRule spreads traffic over endpoints."""

import re
from math import isqrt
from typing import Annotated, Literal

import msgspec

from meshpass_istiod.config.fields import Model, Percentage, check_duration, require

# The upper bounds are Envoy's.
RingSize = Annotated[int, msgspec.Meta(ge=0, le=8_388_608)]
TableSize = Annotated[int, msgspec.Meta(ge=2, le=5_000_011)]
Algorithm = Literal[
    "UNSPECIFIED", "LEAST_CONN", "RANDOM", "PASSTHROUGH", "ROUND_ROBIN", "LEAST_REQUEST"
]

_LONGEST_TEXT = 1024
_TOKEN = re.compile(r"[\w!#$%&'*+.^`|~-]+", re.ASCII)
_COOKIE_TEXT = re.compile(r"[ -:<-~]*")  # printable, with no semicolon
_LOCALITY = re.compile(r"([^/*]+/){0,2}([^/*]+|\*)")


def _require_text(pattern: re.Pattern[str], text: str, field: str, problem: str) -> None:
    require(pattern.fullmatch(text), field, problem)
    require(len(text) <= _LONGEST_TEXT, field, f"this is over {_LONGEST_TEXT} characters")


class CookieAttribute(Model, frozen=True):
    name: str
    value: str = ""

    def __post_init__(self) -> None:
        _require_text(_TOKEN, self.name, "name", f"{self.name!r} is not an attribute's name")
        _require_text(_COOKIE_TEXT, self.value, "value", "a cookie cannot hold this")


class HttpCookie(Model, frozen=True):
    name: str
    path: str = ""
    ttl: str | None = None  # with one, the proxy sets the cookie; 0s lasts for the session
    attributes: tuple[CookieAttribute, ...] = ()

    def __post_init__(self) -> None:
        _require_text(_TOKEN, self.name, "name", f"{self.name!r} is not a cookie's name")
        _require_text(_COOKIE_TEXT, self.path, "path", "a cookie cannot hold this")
        check_duration("ttl", self.ttl, "0s")


class RingHash(Model, frozen=True):
    minimum_ring_size: RingSize = 0


class Maglev(Model, frozen=True):
    table_size: TableSize = 65537

    def __post_init__(self) -> None:
        is_prime = all(self.table_size % factor for factor in range(2, isqrt(self.table_size) + 1))
        require(is_prime, "tableSize", "expected a prime number, such as 65537")


class ConsistentHash(Model, frozen=True):
    http_header_name: str = ""
    http_cookie: HttpCookie | None = None
    use_source_ip: bool = False
    http_query_parameter_name: str = ""
    ring_hash: RingHash | None = None
    maglev: Maglev | None = None
    minimum_ring_size: RingSize = 0

    def __post_init__(self) -> None:
        _at_most_one(
            httpHeaderName=self.http_header_name,
            httpCookie=self.http_cookie,
            useSourceIp=self.use_source_ip,
            httpQueryParameterName=self.http_query_parameter_name,
        )
        _at_most_one(
            ringHash=self.ring_hash, maglev=self.maglev, minimumRingSize=self.minimum_ring_size
        )
        if header := self.http_header_name:
            problem = f"{header!r} is not a header's name"
            _require_text(_TOKEN, header.removeprefix(":"), "httpHeaderName", problem)

    @property
    def ring_size(self) -> int:
        return (self.ring_hash or self).minimum_ring_size or 1024


class Distribute(Model, frozen=True):
    origin: str = msgspec.field(name="from")
    to: dict[str, Annotated[int, msgspec.Meta(ge=1, le=100)]]

    def __post_init__(self) -> None:
        for field, locality in [("from", self.origin), *(("to", name) for name in self.to)]:
            problem = f"{locality!r} is not region/zone/subzone, of which the last may be *"
            require(_LOCALITY.fullmatch(locality), field, problem)
        total = sum(self.to.values())
        require(total == 100, "to", f"the weights add up to {total}, and must add up to 100")

    def __hash__(self) -> int:
        return hash((self.origin, frozenset(self.to.items())))


class Failover(Model, frozen=True):
    origin: str = msgspec.field(name="from")
    to: str

    def __post_init__(self) -> None:
        for field, region in (("from", self.origin), ("to", self.to)):
            require(re.fullmatch(r"[^/*]+", region), field, f"{region!r} is not a region's name")
        require(self.origin != self.to, "to", "expected another region")


class LocalityLbSetting(Model, frozen=True):
    enabled: bool = True
    distribute: tuple[Distribute, ...] = ()
    failover: tuple[Failover, ...] = ()
    failover_priority: tuple[str, ...] = ()  # each a label's name, or name=value

    def __post_init__(self) -> None:
        _at_most_one(distribute=self.distribute, failover=self.failover)
        _at_most_one(distribute=self.distribute, failoverPriority=self.failover_priority)
        # Each label adds a priority, five with failover, and Envoy has 128.
        require(len(self.failover_priority) <= 24, "failoverPriority", "at most 24 labels")

    @property
    def label_keys(self) -> set[str]:
        """Returns the labels of a client that priorities depend on."""
        return {label for label in self.failover_priority if "=" not in label}


class Warmup(Model, frozen=True):
    duration: str
    minimum_percent: Percentage = 10.0
    aggression: Annotated[float, msgspec.Meta(ge=1, le=1e6)] = 1.0

    def __post_init__(self) -> None:
        check_duration("duration", self.duration)


class LoadBalancer(Model, frozen=True):
    simple: Algorithm = "UNSPECIFIED"
    consistent_hash: ConsistentHash | None = None
    locality_lb_setting: LocalityLbSetting | None = None
    warmup_duration_secs: str | None = None
    warmup: Warmup | None = None

    def __post_init__(self) -> None:
        _at_most_one(simple=self.simple != "UNSPECIFIED", consistentHash=self.consistent_hash)
        check_duration("warmupDurationSecs", self.warmup_duration_secs, "0s")


def _at_most_one(**fields: object) -> None:
    given = [name for name, value in fields.items() if value]
    if len(given) > 1:
        raise ValueError(f"{given[1]}: give this or {given[0]}, not both")
