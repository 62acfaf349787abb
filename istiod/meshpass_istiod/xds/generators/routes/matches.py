"""A route's conditions, in Envoy's terms."""

from meshpass_istiod.config.virtual_service.matches import HttpMatch, StringMatch
from meshpass_istiod.xds.generators.fragments import Fields


def route_match(match: HttpMatch) -> Fields:
    pseudo = {":method": match.method, ":authority": match.authority, ":scheme": match.scheme}
    wanted = [*sorted(match.headers.items()), *pseudo.items()]
    fields: Fields = {
        **_path(match.uri or StringMatch()),
        "headers": [
            *(_named(name, value) for name, value in wanted if value),
            *(_unwanted(name, value) for name, value in sorted(match.without_headers.items())),
        ],
        "query_parameters": [_named(*item) for item in sorted(match.query_params.items())],
    }
    if match.ignore_uri_case:
        fields["case_sensitive"] = {"value": False}
    return fields


def string_matcher(match: StringMatch) -> Fields:
    if match.regex:
        return {"safe_regex": {"regex": match.regex}}
    return {"prefix": match.prefix} if match.prefix else {"exact": match.exact}


def _path(uri: StringMatch) -> Fields:
    if uri.regex:
        return string_matcher(uri)
    if uri.exact is not None:
        return {"path": uri.exact}
    return {"prefix": "/" if uri.prefix is None else uri.prefix}


def _named(name: str, value: StringMatch) -> Fields:
    if value.takes_any_value:
        return {"name": name, "present_match": True}
    return {"name": name, "string_match": string_matcher(value)}


def _unwanted(name: str, value: StringMatch) -> Fields:
    # Otherwise a request without the header would match neither way.
    missing = {"treat_missing_header_as_empty": not value.takes_any_value}
    return _named(name, value) | missing | {"invert_match": True}
