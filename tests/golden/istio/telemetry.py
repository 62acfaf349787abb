"""Reduces a connection's access logs and tracer to facts."""

from tests.golden.istio.facts import flat, kind_of, without

_STREAMS = {"StdoutAccessLog": "/dev/stdout", "StderrAccessLog": "/dev/stderr"}
_TRACING_DEFAULTS = {
    "client_sampling": {"value": 100},
    "overall_sampling": {"value": 100},
    "spawn_upstream_span": False,
}


def logs_of(owner, verb):
    """Returns the files that a filter or a listener logs to, and separately their formats."""
    facts, formats = {}, {}
    for log in owner.get("access_log", ()):
        settings = log["typed_config"]
        if path := _STREAMS.get(kind_of(log), settings.get("path")):
            facts |= {f"log.{path}": True} | flat(log.get("filter", {}), f"log.{path}.if")
            formats[f"log on {verb}", path] = _fields(settings["log_format"])
    return facts, formats


def _fields(log_format):
    """Each word of a text format is a fact, so that a choice can allow one and hold the rest."""
    words = log_format.get("text_format_source", {}).get("inline_string", "").split(" ")
    rest = without(log_format, "text_format_source", "formatters", "json_format_options")
    return flat(rest) | {f"word.{number}": word for number, word in enumerate(words, 1) if word}


def tracer_of(proxy):
    if "provider" not in (tracing := proxy.get("tracing", {})):
        return {}
    facts = {}
    for tag in tracing.get("custom_tags", ()):
        facts |= flat(without(tag, "tag"), f"tracing.tag.{tag['tag']}")
    settings = {k: v for k, v in tracing.items() if _TRACING_DEFAULTS.get(k) != v}
    ids = proxy.get("request_id_extension", {}).get("typed_config", {})
    facts |= flat(without(settings, "custom_tags") | ids, "tracing")
    # Envoy takes only the host and the path from it.
    return {k: v.removeprefix("http://") if k.endswith(".uri") else v for k, v in facts.items()}
