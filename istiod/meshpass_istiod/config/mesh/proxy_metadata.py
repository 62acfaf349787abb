"""The `ISTIO_META_` variables that change how a proxy's listeners treat connections."""

from collections.abc import Mapping
from typing import NamedTuple, Self

from meshpass_istiod.config.diagnostics import Code, Diagnostic
from meshpass_istiod.config.fields import check_duration


class ListenerMetadata(NamedTuple):
    """`HTTP10` and `IDLE_TIMEOUT`. As in Istio, a value that cannot be read has no effect."""

    accepts_http10: bool = False
    idle_timeout: str | None = None
    faults: tuple[Diagnostic, ...] = ()

    @classmethod
    def of(cls, metadata: Mapping[str, object]) -> Self:
        http10 = str(metadata.get("HTTP10", ""))
        timeout = str(metadata.get("IDLE_TIMEOUT", "")) or None
        problems = []
        if http10.lower() not in ("", "0", "1", "false"):
            problems.append('ISTIO_META_HTTP10: expected "1" or "0"')
        try:
            check_duration("ISTIO_META_IDLE_TIMEOUT", timeout, "0s")
        except ValueError as error:
            problems.append(str(error))
            timeout = None
        faults = (
            Code.INVALID_PROXY_SETTING.at(None, (), f"{problem}, so it has no effect")
            for problem in problems
        )
        return cls(http10 == "1", timeout, tuple(faults))
