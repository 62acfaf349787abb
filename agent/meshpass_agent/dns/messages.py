"""Queries, and the replies that the proxy writes itself. No I/O."""

import random
import struct
from typing import Any, NamedTuple, Self

import dns.exception
import dns.flags
import dns.message
import dns.name
import dns.opcode
import dns.rrset
from dns.rcode import Rcode
from dns.rdataclass import RdataClass
from dns.rdatatype import RdataType
from dns.renderer import ANSWER, Renderer

from meshpass_agent.dns.names import NameMatch

MAX_MESSAGE_BYTES = 65_535
MAX_QUERY_BYTES = 4096
_MAX_DATAGRAM_BYTES = 65_507
_PLAIN_UDP_BYTES = 512
_OPT_BYTES = 11
_TTL = 30
_ADDRESS_BYTES = {RdataType.A: 4, RdataType.AAAA: 16}
_HEADER = struct.Struct("!HH8x")  # id, flags, and the four sections' counts
_RECORD_START = struct.Struct("!HHHIH")  # pointer to the name, type, class, TTL, size
_POINTER = 0xC000
_OPCODE_BITS, _RCODE_BITS = 0x7800, 0x000F


class BadQueryError(Exception):
    def __init__(self, reply: bytes | None) -> None:
        self.reply = reply


class Query(NamedTuple):
    """A parsed DNS query, which can build its own replies."""

    wire: bytes
    message: dns.message.Message
    over_tcp: bool

    @classmethod
    def parse(cls, wire: bytes, *, over_tcp: bool) -> Self:
        # Two servers that answered each other's replies would never stop.
        if len(wire) < _HEADER.size or _flags(wire) & dns.flags.QR:
            raise BadQueryError(None)
        if dns.opcode.from_flags(_flags(wire)) != dns.opcode.QUERY:
            raise BadQueryError(_header_only(wire, Rcode.NOTIMP))
        message = _read(wire) if len(wire) <= MAX_QUERY_BYTES else None
        if message is None or len(message.question) != 1:
            raise BadQueryError(_header_only(wire, Rcode.FORMERR))
        query = cls(wire, message, over_tcp)
        if message.edns > 0:
            raise BadQueryError(query.failure(Rcode.BADVERS))
        if query.question.rdtype in (RdataType.AXFR, RdataType.IXFR):
            raise BadQueryError(query.failure(Rcode.NOTIMP))  # their replies are streams
        return query

    @property
    def question(self) -> dns.rrset.RRset:
        return self.message.question[0]

    @property
    def name(self) -> str:
        """Returns the queried name, with no final dot and no dot but those between labels."""
        labels = self.question.name.labels[:-1]
        return ".".join(label.decode("latin-1").replace(".", r"\046") for label in labels)

    @property
    def wants_addresses(self) -> bool:
        return self.question.rdtype in _ADDRESS_BYTES and self.question.rdclass == RdataClass.IN

    @property
    def room(self) -> int:
        """Returns the size of the largest reply that the client takes."""
        if self.over_tcp:
            return MAX_MESSAGE_BYTES
        return min(max(self.message.payload, _PLAIN_UDP_BYTES), _MAX_DATAGRAM_BYTES)

    def answer(self, match: NameMatch) -> bytes:
        """Replies with as many records as fit, so that a client with no TCP still gets some."""
        name, kind = self.question.name, self.question.rdtype
        size, has_edns = _ADDRESS_BYTES[kind], self.message.edns >= 0
        addresses = [address for address in match.addresses if len(address) == size]
        flags = dns.flags.QR | dns.flags.AA | dns.flags.RA | self.message.flags & dns.flags.RD
        reply: Any = Renderer(self.message.id, flags)  # type: ignore[no-untyped-call]
        reply.add_question(name, kind)
        if addresses and match.appended_labels:
            bare = dns.name.Name([*name.labels[: -match.appended_labels - 1], b""])
            reply.add_rrset(ANSWER, dns.rrset.from_text(name, _TTL, "IN", "CNAME", bare.to_text()))
            name = bare
        # The records differ only in their address, and dnspython would render each afresh.
        start = _RECORD_START.pack(_POINTER | reply.compress[name], kind, RdataClass.IN, _TTL, size)
        left = self.room - reply.output.tell() - (_OPT_BYTES if has_edns else 0)
        if left < 0:  # a very long name and its alias
            return self._truncated(flags)
        count = min(len(addresses), left // (len(start) + size))
        reply.output.writelines(start + address for address in random.sample(addresses, count))
        reply.counts[ANSWER] += count
        if count < len(addresses):
            reply.flags |= dns.flags.TC
        if has_edns:
            reply.add_edns(0, 0, MAX_QUERY_BYTES)
        reply.write_header()
        return bytes(reply.get_wire())

    def failure(self, code: Rcode) -> bytes:
        reply = self._reply()
        reply.set_rcode(code)
        return reply.to_wire()

    def is_answered_by(self, reply: bytes) -> bool:
        message = _read(reply, question_only=True)
        return message is not None and self.message.is_response(message)

    def fitted(self, reply: bytes) -> bytes:
        """Returns a nameserver's reply as it came or, if it is too large for the client, one that
        asks it to use TCP.
        """
        return reply if len(reply) <= self.room else self._truncated(_flags(reply))

    def _truncated(self, flags: int) -> bytes:
        reply = self._reply()
        reply.flags = dns.flags.Flag(flags) | dns.flags.TC
        return reply.to_wire()

    def _reply(self) -> dns.message.Message:
        return dns.message.make_response(
            self.message, recursion_available=True, our_payload=MAX_QUERY_BYTES, pad=0
        )


def is_refusal(reply: bytes) -> bool:
    """Says whether a reply is about its server and not the name, so another may do better."""
    return _flags(reply) & _RCODE_BITS in (Rcode.SERVFAIL, Rcode.NOTIMP, Rcode.REFUSED)


def _read(wire: bytes, *, question_only: bool = False) -> dns.message.Message | None:
    try:
        # A signature is for the nameserver to check.
        return dns.message.from_wire(wire, keyring=False, question_only=question_only)
    except dns.exception.DNSException:
        return None


def _flags(wire: bytes) -> int:
    flags: int = _HEADER.unpack_from(wire)[1]
    return flags


def _header_only(query: bytes, code: Rcode) -> bytes:
    identifier, flags = _HEADER.unpack_from(query)
    return _HEADER.pack(identifier, flags & (_OPCODE_BITS | dns.flags.RD) | dns.flags.QR | code)
