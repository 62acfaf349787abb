"""One HTTP/1.1 connection, for either role."""

import asyncio
from collections.abc import AsyncIterator

import h11

MAX_HEAD_BYTES = 64 * 1024

Headers = list[tuple[bytes, bytes]]


def header_value(headers: Headers, name: bytes) -> str:
    return ", ".join(value.decode("latin-1") for key, value in headers if key == name)


class Wire:
    def __init__(
        self,
        role: type[h11.CLIENT] | type[h11.SERVER],
        reader: asyncio.StreamReader,
        writer: asyncio.StreamWriter,
    ) -> None:
        self.state = h11.Connection(role, MAX_HEAD_BYTES - 1)
        self._reader = reader
        self._writer = writer

    async def receive(self) -> object:
        while (event := self.state.next_event()) is h11.NEED_DATA:
            # h11 measures only a head that is still incomplete, so no read may pass the limit.
            room = MAX_HEAD_BYTES - len(self.state.trailing_data[0])
            self.state.receive_data(await self._reader.read(room))
        return event

    async def body(self) -> AsyncIterator[bytes]:
        while isinstance(event := await self.receive(), h11.Data):
            yield bytes(event.data)

    async def send(self, *events: h11.Event) -> None:
        self._writer.write(b"".join(self.state.send(event) or b"" for event in events))
        await self._writer.drain()
