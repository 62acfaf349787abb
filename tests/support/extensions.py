"""EnvoyFilters and WasmPlugins as dictionaries."""

from tests.support.manifests import manifest


def typed(name, **fields):
    """`name` is what follows `envoy.extensions.filters.` in the type."""
    return {"@type": f"type.googleapis.com/envoy.extensions.filters.{name}", **fields}


LUA = {"name": "gate", "typed_config": typed("http.lua.v3.Lua")}


def patch(value=LUA, apply_to="HTTP_FILTER", operation="INSERT_FIRST", **match):
    return {"applyTo": apply_to, "match": match, "patch": {"operation": operation, "value": value}}


def envoy_filter(*patches, name="gate", namespace="shop", **spec):
    item = manifest("EnvoyFilter", name, namespace, configPatches=list(patches), **spec)
    return item | {"apiVersion": "networking.istio.io/v1alpha3"}


def wasm_plugin(name="gate", namespace="shop", **spec):
    item = manifest("WasmPlugin", name, namespace, **{"url": "oci://example.com/plugin"} | spec)
    return item | {"apiVersion": "extensions.istio.io/v1alpha1"}


def waived(item, value="true"):
    annotations = {"annotations": {"meshpass.io/ignore-unsupported": value}}
    return item | {"metadata": item["metadata"] | annotations}


def lua(name, code):
    """An HTTP filter that runs `code` with the request's handle as `h`."""
    source = {"inline_string": f"function envoy_on_request(h) {code} end"}
    return {"name": name, "typed_config": typed("http.lua.v3.Lua", default_source_code=source)}


def answering(status, name="gate"):
    return lua(name, f'h:respond({{[":status"] = "{status}"}}, "")')


def at(sub_filter, name="envoy.filters.network.http_connection_manager", **listener):
    """The `listener` of a match that is anchored on an HTTP filter."""
    return {"filterChain": {"filter": {"name": name, "subFilter": {"name": sub_filter}}}} | listener


def invalid(item):
    return item | {"spec": item["spec"] | {"priority": "high"}}


def invalid_filter(*patches, **fields):
    return invalid(envoy_filter(*patches, **fields))
