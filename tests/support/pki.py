"""Certificates for tests, made without the product's own CA."""

import ipaddress
import itertools
import time
from dataclasses import dataclass
from datetime import UTC, datetime

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec, ed25519, rsa
from cryptography.x509.oid import NameOID

WEB = "spiffe://cluster.local/ns/shop/sa/web"
DAY = 24 * 3600
_serials = itertools.count(1)


def new_key():
    return ec.generate_private_key(ec.SECP256R1())


def new_rsa_key():
    return rsa.generate_private_key(65537, 2048)


def pem_of(*items):
    return b"".join(item.public_bytes(serialization.Encoding.PEM) for item in items)


def key_pem(key, form=serialization.PrivateFormat.PKCS8, password=None):
    encryption = (
        serialization.BestAvailableEncryption(password)
        if password
        else serialization.NoEncryption()
    )
    return key.private_bytes(serialization.Encoding.PEM, form, encryption)


def certificates_in(pem):
    return x509.load_pem_x509_certificates(pem.encode() if isinstance(pem, str) else pem)


def key_in(pem):
    return serialization.load_pem_private_key(pem, None)


def uri_of(certificate):
    names = certificate.extensions.get_extension_for_class(x509.SubjectAlternativeName).value
    (uri,) = names.get_values_for_type(x509.UniformResourceIdentifier)
    return uri


def csr_for(key, name=WEB):
    builder = x509.CertificateSigningRequestBuilder(subject_name=x509.Name([]))
    names = x509.SubjectAlternativeName([_general_name(name)])
    return pem_of(builder.add_extension(names, True).sign(key, _digest(key))).decode()


@dataclass
class Leaf:
    key: object
    chain: list
    root: x509.Certificate

    @property
    def certificate(self):
        return self.chain[0]

    @property
    def files(self):
        return {
            "key.pem": key_pem(self.key),
            "cert-chain.pem": pem_of(*self.chain),
            "root-cert.pem": pem_of(self.root),
        }

    def write(self, folder):
        folder.mkdir(parents=True, exist_ok=True)
        for name, content in self.files.items():
            (folder / name).write_bytes(content)
        return folder


class Authority:
    def __init__(
        self, parent=None, *, key=None, start=None, end=None, critical=True, path_length=None
    ):
        now = time.time()
        self.key = key or new_key()
        self.name = x509.Name([x509.NameAttribute(NameOID.COMMON_NAME, f"CA {next(_serials)}")])
        signer = parent or self
        usage = dict.fromkeys(("key_cert_sign", "crl_sign"), True)
        self.certificate = (
            _builder(
                self.name, signer, self.key.public_key(), start or now - DAY, end or now + 999 * DAY
            )
            .add_extension(x509.BasicConstraints(True, path_length), critical)
            .add_extension(_key_usage(**usage), True)
            .add_extension(x509.SubjectKeyIdentifier.from_public_key(self.key.public_key()), False)
            .sign(signer.key, _digest(signer.key))
        )
        self.root = parent.root if parent else self.certificate
        self.intermediates = [self.certificate, *parent.intermediates] if parent else []

    def sign(self, public_key, *names, start=None, end=None):
        now = time.time()
        alternative = x509.SubjectAlternativeName([_general_name(name) for name in names or [WEB]])
        return (
            _builder(x509.Name([]), self, public_key, start or now - 120, end or now + DAY)
            .add_extension(alternative, True)
            .add_extension(x509.BasicConstraints(False, None), True)
            .add_extension(_key_usage(digital_signature=True), True)
            .sign(self.key, _digest(self.key))
        )

    def leaf(self, *names, key=None, **dates):
        key = key or new_key()
        certificate = self.sign(key.public_key(), *names, **dates)
        return Leaf(key, [certificate, *self.intermediates], self.root)

    def reply_to(self, csr, *names, **dates):
        """The `cert_chain` of a CA's response."""
        leaf = self.sign(x509.load_pem_x509_csr(csr.encode()).public_key(), *names, **dates)
        return [pem_of(item).decode() for item in (leaf, *self.intermediates, self.root)]

    def crl(self, *revoked):
        now = time.time()
        builder = x509.CertificateRevocationListBuilder(self.name, _at(now - 60), _at(now + DAY))
        for certificate in revoked:
            entry = x509.RevokedCertificateBuilder(certificate.serial_number, _at(now - 60))
            builder = builder.add_revoked_certificate(entry.build())
        return builder.sign(self.key, _digest(self.key))


def _builder(subject, signer, public_key, start, end):
    key_id = x509.AuthorityKeyIdentifier.from_issuer_public_key(signer.key.public_key())
    return x509.CertificateBuilder(
        signer.name, subject, public_key, x509.random_serial_number(), _at(start), _at(end)
    ).add_extension(key_id, False)


def _key_usage(**allowed):
    names = (
        "digital_signature content_commitment key_encipherment data_encipherment key_agreement "
        "key_cert_sign crl_sign encipher_only decipher_only"
    )
    return x509.KeyUsage(**dict.fromkeys(names.split(), False) | allowed)


def _general_name(name):
    if "://" in name:
        return x509.UniformResourceIdentifier(name)
    try:
        return x509.IPAddress(ipaddress.ip_address(name))
    except ValueError:
        return x509.DNSName(name)


def _digest(key):
    return None if isinstance(key, ed25519.Ed25519PrivateKey) else hashes.SHA256()


def _at(timestamp):
    return datetime.fromtimestamp(timestamp, UTC)
