"""Checks the syntax of a CEL expression. What it means is for each proxy's Envoy to judge."""

import re

from meshpass_istiod.config import budget

_LONGEST = 4096
_TOKEN = re.compile(
    r"""(?P<space>\s+|//.*)
    |(?P<o>==|!=|<=|>=|&&|\|\||[<>+*/%]|in\b)
    |(?P<v>(?i:b?r)(?:"{3}[\s\S]*?"{3}|'{3}[\s\S]*?'{3}|"[^"\n]*"|'[^'\n]*')
        |[bB]?(?P<quote>"{3}|'{3}|["'])(?:\\.|[^\\])*?(?P=quote)
        |\d*\.?\d+(?:[eE][+-]?\d+)?\w*|\w+|`[^`]+`)
    |[-!?:.,()\[\]{}]""",
    re.VERBOSE | re.ASCII,
)
# In an expression's outline v is a value and o an operator. Each of these makes one value.
_FIRST = r"(?<![v)\]}])"  # no value ends just before
_VALUE = re.compile(
    rf"v[-o.]v|v\?v:v|{_FIRST}[-!]v|v\((?:v(?:,v)*)?\)|v\[v\]"
    rf"|{_FIRST}(?:\(v\)|\[(?:v,)*v?\]|\{{(?:v:v,)*(?:v:v)?\}})"
)


def check_syntax(expression: str) -> None:
    """Raises ValueError."""
    if len(expression) > _LONGEST:
        raise ValueError(f"this is over {_LONGEST} characters")
    allowance = budget.current()
    allowance.spend(2 * len(expression))
    outline, position = "", 0
    while position < len(expression):
        if not (token := _TOKEN.match(expression, position)):
            raise ValueError(f"this is not CEL, from character {position + 1}")
        if not token["space"]:
            outline += "v" if token["v"] else "o" if token["o"] else token[0]
        position = token.end()
    while (shorter := _VALUE.sub("v", outline)) != outline:
        allowance.spend(len(outline) // 4)
        outline = shorter
    if outline != "v":
        raise ValueError("this is not CEL: a value, an operator or a bracket is missing")
