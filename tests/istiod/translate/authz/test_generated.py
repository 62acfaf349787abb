"""Random policies and requests, under our istiod and Istio's. MESHPASS_POLICY_SETS is how many."""

import os
import random
from collections import Counter
from pathlib import Path

import pytest
import yaml

from tests.istiod.translate.authz.issuers import FORGER, LOGIN, PARTNER
from tests.istiod.translate.authz.lab import (
    FAR,
    HTTP,
    IDENTITIES,
    NEAR,
    OPEN,
    OTHER_HTTP,
    OTHER_TCP,
    SERVER,
    TCP,
    Call,
    policy,
    tokens,
)
from tests.support.captured import CLOSED
from tests.support.upstream import needs_upstream

pytestmark = pytest.mark.system

SETS, CALLS = int(os.environ.get("MESHPASS_POLICY_SETS", "30")), 40
KEPT_SETS, ANSWERS = 15, Path(__file__).with_name("istio_answers.yaml")
_HEADER = "# Istio 1.29.6's outcomes, a line for each seed. 'make istio-answers' writes it.\n"
MODES = {"the same status": False, "never laxer": True}  # whether the odd values are used
PORTS = (HTTP, HTTP, HTTP, OTHER_HTTP, TCP, OTHER_TCP)
ADDRESSES = [NEAR, FAR, "10.77.0.0/25", "10.0.0.0/8", "192.0.2.0/24", "fd00::/8"]
VALUES = {
    "principals": [
        *IDENTITIES.values(),
        "*",
        "*/sa/web",
        "*/ns/shop/sa/batch",
        "cluster.local/ns/shop/sa/*",
        "*.local/ns/shop/sa/web",
        "other.example/ns/shop/sa/web",
    ],
    "namespaces": ["shop", "bank-prod", "*", "*-prod", "sh*", "b*d", "sho"],
    "serviceAccounts": ["web", "shop/batch", "bank-prod/teller", "teller"],
    "requestPrincipals": [
        "*",
        f"{LOGIN.name}/ann",
        f"{LOGIN.name}/*",
        "*/bo",
        "partner/b*",
        "part*",
        "*nn",
    ],
    "ipBlocks": ADDRESSES,
    "remoteIpBlocks": ADDRESSES,
    "hosts": ["api.shop.mesh", "*.MESH", "api*", "*", "other:80"],
    "ports": list(map(str, PORTS)),
    "methods": ["GET", "POST", "P*", "*T", "*"],
    "paths": [
        "/",
        "/a",
        "/a*",
        "/a/*",
        "*/b",
        "*",
        "/a/{*}",
        "/a/{**}",
        "/{*}/b",
        "/{**}/c.txt",
    ],
}
# Those that we read more strictly.
ODD_VALUES = {
    "principals": ["cluster.local/ns/shop/*", "old.example/*"],
    "namespaces": ["*a", "s*b"],
    "requestPrincipals": ["partner/x/y", "partner/x/*", "https://login*", "*r/x/y"],
}
KEYS = {
    "source.principal": "principals",
    "source.namespace": "namespaces",
    "source.serviceAccount": "serviceAccounts",
    "source.ip": "ipBlocks",
    "remote.ip": "remoteIpBlocks",
    "request.auth.principal": "requestPrincipals",
    "destination.port": "ports",
}
OTHER_KEYS = {
    "request.headers[x-tag]": ["red", "r*", "*ue", "*"],
    "request.auth.audiences": ["shop", "b*", "*"],
    "request.auth.presenter": ["app", "*"],
    "request.auth.claims[groups]": ["admin", "d*", "*"],
    "request.auth.claims[org][team]": ["red"],
    "request.auth.claims[scope]": ["read", "read write"],
    "destination.ip": [SERVER, "192.0.2.0/24"],
    "connection.sni": ["api.mesh", "*.mesh", "*"],
}
BEARERS = [
    *[{}] * 4,
    LOGIN.bearer(aud="shop", groups=["admin", "dev"], scope="read write"),
    LOGIN.bearer("bo", aud=["shop", "bank"], azp="app", org={"team": "red"}),
    LOGIN.bearer(aud="bank", groups="dev"),
    PARTNER.bearer("bo", groups=7),
    PARTNER.bearer(),
    FORGER.bearer(aud="shop"),
    LOGIN.bearer(lifetime=-999),
]


class Generator(random.Random):
    is_odd = False

    def policies(self):
        rules = [LOGIN.rule(audiences=self.choice([[], ["shop"]])), PARTNER.rule()]
        found = [tokens(*self.sample(rules, self.randint(1, 2)))] if self.random() < 0.8 else []
        provider = {"name": self.choice(["grpc", "grpc", "typo"])}
        for number in range(self.randint(1, 4)):
            action = self.choice(["ALLOW"] * 5 + ["DENY"] * 3 + ["AUDIT", "CUSTOM"])
            fields = {
                "name": f"p{number}",
                "namespace": self.choice(["shop"] * 4 + ["istio-system", "bank"]),
                "selector": {"matchLabels": self.choice([{}, {}, {"app": "api"}, {"app": "x"}])},
            }
            if action == "CUSTOM":
                found.append(policy(action, self._rule(action), provider=provider, **fields))
            else:
                rules = [self._rule(action) for _ in range(self.randint(1, 3))]
                dry_run = self.choice([None] * 8 + ["true", "false"] * (action != "AUDIT"))
                found.append(policy(action, *rules, dry_run=dry_run, **fields))
        return found

    def call(self):
        paths = [
            "/",
            "/a",
            "/a/",
            "/a/b",
            "/ab?c=/b",
            "/a/b/c.txt",
            "/x/../a",
            "//a",
            "/a%2fb",
            "/a/*/c.txt",
        ]
        paths += ["/a/b[1]", "/a/b;c"] * self.is_odd
        headers = self.choice(BEARERS + [PARTNER.bearer("x/y")] * 3 * self.is_odd).copy()
        for name, values in {
            "x-tag": ["red", "blue", ""],
            "host": ["API.shop.mesh", "other:80"],
            "x-forwarded-for": [FAR, f"{NEAR}, 192.0.2.1"],
            "x-pass": ["yes"],
        }.items():
            if self.random() < 0.4:
                headers[name] = self.choice(values)
        if (caller := self.choice([*IDENTITIES, None])) is None:
            headers.pop("x-forwarded-for", None)  # Istio believes it even in plain text
        return Call(
            caller,
            self.choice(paths),
            self.choice(["GET", "GET", "POST", "PUT", "DELETE"]),
            headers,
            self.choice(PORTS),
            self.choice([NEAR, FAR]),
            self.choice([None, "api.mesh", "other"]),
        )

    def _rule(self, action):
        callers, keys = ["ipBlocks", "remoteIpBlocks"], [*KEYS, *OTHER_KEYS]
        if action == "CUSTOM":
            keys = ["source.ip", "request.headers[x-tag]", "destination.port"]
        else:
            callers += ["requestPrincipals"]
            callers += self.choice([["serviceAccounts"], *[["principals", "namespaces"]] * 3])
        requests = ["hosts", "ports", "methods", "paths", "paths"]
        parts = {
            "from": [{"source": self._fields(callers)} for _ in range(self.choice([0, 1, 1, 2]))],
            "to": [{"operation": self._fields(requests)} for _ in range(self.choice([0, 1, 1, 2]))],
            "when": [self._condition(self.choice(keys)) for _ in range(self.choice([0, 0, 1, 2]))],
        }
        return {name: entries for name, entries in parts.items() if entries}

    def _fields(self, names):
        return {
            self.choice([name, name, f"not{name[0].upper()}{name[1:]}"]): self._values(name)
            for name in self.sample(names, self.choice([1, 1, 2]))
        }

    def _condition(self, key):
        fields = self.choice([["values"], ["values"], ["notValues"], ["values", "notValues"]])
        lists = {field: self._values(KEYS.get(key, key)) for field in fields}
        if "notValues" in lists and {*lists.get("values", [None])} <= {*lists["notValues"]}:
            del lists["notValues"]  # a rule that excludes all of its own values is invalid here
        return {"key": key, **lists}

    def _values(self, name):
        pool = (VALUES | OTHER_KEYS)[name] + ODD_VALUES.get(name, []) * 2 * self.is_odd
        return self.choices(pool, k=self.randint(1, 2))


def outcomes(lab, seed, is_odd):
    """Returns one set of policies, and the outcome of each call under them."""
    generator = Generator(seed)
    generator.is_odd = is_odd
    lab.enforce(*(objects := generator.policies()))
    calls = [generator.call() for _ in range(CALLS)]
    return objects, [(call, str(lab.outcome(call))) for call in calls]


def answers_of(istios, sets, is_odd):
    return [" ".join(x for _, x in outcomes(istios, seed, is_odd)[1]) for seed in range(sets)]


def compare(ours, answers, is_odd):
    seen = Counter()
    for seed, line in enumerate(answers):
        objects, found = outcomes(ours, seed, is_odd)
        for (call, mine), theirs in zip(found, line.split(), strict=True):
            is_stricter = is_odd and mine in ("402", "403", str(CLOSED))
            assert mine == theirs or is_stricter, f"{seed}: {call}\n{yaml.safe_dump_all(objects)}"
            seen[mine if mine == theirs else "stricter"] += 1
    print(dict(seen))
    assert all(seen[str(outcome)] > len(answers) for outcome in (200, 401, 403, OPEN, CLOSED))


@needs_upstream
@pytest.mark.timeout(60 + 4 * SETS)
@pytest.mark.parametrize("mode", MODES)
def test_generated_policies_and_requests(ours, istios, mode):
    compare(ours, answers_of(istios, SETS, MODES[mode]), MODES[mode])


@needs_upstream
def test_istio_still_gives_the_kept_answers(istios):
    found = {mode: answers_of(istios, KEPT_SETS, is_odd) for mode, is_odd in MODES.items()}

    if os.environ.get("MESHPASS_RENEW_GOLDEN"):
        ANSWERS.write_text(_HEADER + yaml.safe_dump(found, width=1000))
    assert found == yaml.safe_load(ANSWERS.read_text())


@pytest.mark.parametrize("mode", MODES)
def test_requests_end_as_they_did_under_istio(ours, mode):
    compare(ours, yaml.safe_load(ANSWERS.read_text())[mode], MODES[mode])
