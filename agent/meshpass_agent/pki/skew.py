"""Says by how much two clocks disagree, from the dates in a certificate."""

from cryptography import x509

from meshpass._internal.certificates import expires_at, starts_at


def describe_skew(certificate: x509.Certificate, now: float) -> str | None:
    """Says how far the certificate's dates are from `now`, or None if it is valid."""
    if (early := starts_at(certificate) - now) > 0:
        return (
            f"it is not valid for another {early:.0f} seconds, "
            "so clock skew has this machine at least that far behind"
        )
    if (late := now - expires_at(certificate)) >= 0:
        return (
            f"it expired {late:.0f} seconds ago; "
            "if it is new, clock skew has this machine at least that far ahead"
        )
    return None
