"""A route's conditions, in Envoy's terms."""

from meshpass_istiod.config.virtual_service.matches import HttpMatch, StringMatch, claim_path
from meshpass_istiod.xds.generators.authz.matchers import JWT_FILTER, PAYLOAD
from meshpass_istiod.xds.generators.fragments import Fields


def route_match(match: HttpMatch, *, by_segments: bool = False) -> Fields:
    pseudo = {":method": match.method, ":authority": match.authority, ":scheme": match.scheme}
    wanted = [*sorted(match.headers.items()), *pseudo.items()]
    unwanted = sorted(match.without_headers.items())
    fields: Fields = {
        **_path(match.uri or StringMatch(), by_segments),
        "headers": [
            *(_named(name, value) for name, value in wanted if value and not claim_path(name)),
            *(_unwanted(name, value) for name, value in unwanted if not claim_path(name)),
        ],
        "dynamic_metadata": [
            *(
                _claim(path, value)
                for name, value in wanted
                if value and (path := claim_path(name))
            ),
            *(
                _claim(path, value) | {"invert": True}
                for name, value in unwanted
                if (path := claim_path(name))
            ),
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


def _path(uri: StringMatch, by_segments: bool) -> Fields:
    if by_segments:
        return {"path_separated_prefix": uri.prefix}
    if uri.regex:
        return string_matcher(uri)
    if uri.exact is not None:
        return {"path": uri.exact}
    return {"prefix": "/" if uri.prefix is None else uri.prefix}


def _named(name: str, value: StringMatch) -> Fields:
    if value.takes_any_value:
        return {"name": name, "present_match": True}
    return {"name": name, "string_match": string_matcher(value)}


def _claim(path: list[str], value: StringMatch) -> Fields:
    """Matches a verified token's claim, which may be a string or a list of them."""
    wanted: Fields = {"present_match": True}
    if not value.takes_any_value:
        alone = {"string_match": string_matcher(value)}
        wanted = {"or_match": {"value_matchers": [alone, {"list_match": {"one_of": alone}}]}}
    keys = [{"key": key} for key in (PAYLOAD, *path)]
    return {"filter": JWT_FILTER, "path": keys, "value": wanted}


def _unwanted(name: str, value: StringMatch) -> Fields:
    # Otherwise a request without the header would match neither way.
    missing = {"treat_missing_header_as_empty": not value.takes_any_value}
    return _named(name, value) | missing | {"invert_match": True}
