"""Strategies that damage a valid input a little, so that much of it still gets past the checks.

The tests are seeded and quick. MESHPASS_FUZZ=100 gives each 100 times the examples, and a new seed.
"""

import copy
import math
import os

from hypothesis import settings
from hypothesis import strategies as st

_FACTOR = int(os.environ.get("MESHPASS_FUZZ", "1"))

TEXTS = [
    *("", " ", "*", "**", "*.", ".", "..", "/", "*/*", "~", "./", "a/b/c", "-", ":", ",", "%", "["),
    *("\0", "a\nb", "é", "²", "٣", "\U0001f600", "{", "{*}", "/{**}/{*}", "(", "\\", "$1", "a=b=c"),
    *("0", "-1", "65536", "9" * 5000, "a" * 300, "true", "nan", "1e999", "mesh", "api.shop.mesh"),
    *("0s", "1ns", "0.0000000001s", "2562047h", "9999999h", "[" * 2000, "{}", "[]", '{"a": 1}'),
    *("::", "::1", "[::1]:80", "0.0.0.0", "10.0.0.0/8", "::/0", "10.0.0.1/33", "fe80::1%lo", ":80"),
    *("unix://", "unix:///a", "unix://@a", "http://[", "https://a:b/", "*.shop.mesh", "v1", "TCP"),
    *("TLS", "HTTP", "GRPC", "UDP", "NONE", "DNS", "request.headers[]", "@request.auth.claims."),
]
NUMBERS = [0, 1, -1, 80, 101, 15006, 65535, 65536, 2**31, 2**32 - 1, 2**32, 2**63, 2**64, 10**400]
NUMBERS += [0.5, 1e-320, 1e308, math.inf, math.nan]
OTHERS = [None, True, False, [], {}, [None], [[]], [{}], [""], {"": ""}, {"a": {}}, {"a": None}]
ODD = [*TEXTS, *NUMBERS, *OTHERS]


def examples(count):
    return settings(max_examples=count * _FACTOR, derandomize=_FACTOR == 1)


def paths_in(value, path=()):
    if isinstance(value, dict | list):
        for step, item in value.items() if isinstance(value, dict) else enumerate(value):
            yield (*path, step)
            yield from paths_in(item, (*path, step))


def holder_of(document, path):
    for step in path[:-1]:
        document = document[step]
    return document


@st.composite
def mutated(draw, *documents):
    """One of these JSON documents, with up to three changes."""
    document = copy.deepcopy(draw(st.sampled_from(documents)))
    for _ in range(draw(st.integers(1, 3))):
        if not (paths := list(paths_in(document))):
            break
        path = paths[draw(st.integers(0, len(paths) - 1))]
        holder, step = holder_of(document, path), path[-1]
        match draw(st.sampled_from(["alike", "alike", "any", "drop", "again"])), holder[step]:
            case "alike", str(text):
                odd = draw(st.sampled_from(TEXTS) | st.text(max_size=4))
                holder[step] = draw(st.sampled_from([odd, text + odd, odd + text]))
            case "alike", int() | float():
                holder[step] = draw(st.sampled_from(NUMBERS))
            case "any", _:
                holder[step] = copy.deepcopy(draw(st.sampled_from(ODD)))
            case "again", item if isinstance(holder, list):
                holder.append(copy.deepcopy(item))
            case "again", item:
                holder[draw(st.sampled_from(TEXTS))] = copy.deepcopy(item)
            case _:
                del holder[step]
    return document


@st.composite
def damaged(draw, *contents):
    """One of these byte strings, with up to three places overwritten, cut or added to."""
    content = contents[draw(st.integers(0, len(contents) - 1))]
    for _ in range(draw(st.integers(1, 3))):
        # Signatures and the like differ in length from run to run, and the draws must not.
        start = draw(st.integers(0, 2**16)) % (len(content) + 1)
        new = draw(st.binary(min_size=1, max_size=1) | st.binary(max_size=4))
        end = start + draw(st.sampled_from([len(new), len(new), len(new), 0, 8, 2**20]))
        content = content[:start] + new + content[end:]
    return content
