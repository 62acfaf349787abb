"""Over TCP, each message follows its length."""

import asyncio


def framed(message: bytes) -> bytes:
    return len(message).to_bytes(2) + message


async def read_framed(reader: asyncio.StreamReader) -> bytes:
    """Raises EOFError if the connection ends first."""
    return await reader.readexactly(int.from_bytes(await reader.readexactly(2)))
