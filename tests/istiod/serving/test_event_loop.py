import asyncio
import socket

from meshpass_istiod.serving.event_loop import EventLoop


def test_a_reader_that_takes_one_byte_as_grpcio_does_empties_its_socket_in_one_iteration():
    async def taken_in_the_first_iteration(ours, theirs):
        taken, woken = [], asyncio.Event()
        theirs.send(bytes(range(200)))
        loop = asyncio.get_running_loop()
        loop.add_reader(ours, lambda: (taken.append(ours.recv(1)), woken.set()))
        await woken.wait()
        loop.remove_reader(ours)
        return taken

    ours, theirs = socket.socketpair()
    with ours, theirs, asyncio.Runner(loop_factory=EventLoop) as runner:
        assert runner.run(taken_in_the_first_iteration(ours, theirs)) == [bytes([199])]
