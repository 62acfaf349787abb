"""Issuers of end users' tokens."""

import json
import time

import jwt

from tests.support import pki


class TokenIssuer:
    def __init__(self, name, algorithm="ES256", key_id="first"):
        self.name, self._algorithm, self._key_id = name, algorithm, key_id
        self._key = pki.new_key() if algorithm == "ES256" else pki.new_rsa_key()

    @property
    def jwk(self):
        writer = jwt.get_algorithm_by_name(self._algorithm)
        return writer.to_jwk(self._key.public_key(), as_dict=True) | {"kid": self._key_id}

    @property
    def jwks(self):
        return json.dumps({"keys": [self.jwk]})

    def rule(self, **fields):
        return {"issuer": self.name, "jwks": self.jwks, **fields}

    def token(self, sub="ann", lifetime=86400, **claims):
        every = {"iss": self.name, "sub": sub, "exp": int(time.time()) + lifetime, **claims}
        return jwt.encode(every, self._key, self._algorithm, {"kid": self._key_id})

    def bearer(self, *arguments, **claims):
        return {"authorization": f"Bearer {self.token(*arguments, **claims)}"}


LOGIN = TokenIssuer("https://login.example/realm", "RS256")
PARTNER = TokenIssuer("partner")
FORGER = TokenIssuer(LOGIN.name, "RS256")
