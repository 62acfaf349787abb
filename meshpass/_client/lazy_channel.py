"""A grpcio channel that may be made before a fork, and used after it."""

import threading
from collections.abc import Callable
from functools import partial
from typing import Any, Self

import grpc

from meshpass._client.per_process import PerProcess


class LazyChannel(grpc.Channel):
    """Opens a real channel at the first call in each process.

    A server that imports its application and then forks has therefore not started grpcio.
    """

    def __init__(self, open_channel: Callable[[], grpc.Channel]) -> None:
        # No reference leads back here, so a channel that is dropped closes without the collector.
        self._closed = threading.Event()
        self._channel = PerProcess(partial(_open, open_channel, self._closed))

    def unary_unary(self, *args: Any, **kwargs: Any) -> Any:
        return _UnaryUnary(self._channel, lambda real: real.unary_unary(*args, **kwargs))

    def unary_stream(self, *args: Any, **kwargs: Any) -> Any:
        return _UnaryStream(self._channel, lambda real: real.unary_stream(*args, **kwargs))

    def stream_unary(self, *args: Any, **kwargs: Any) -> Any:
        return _StreamUnary(self._channel, lambda real: real.stream_unary(*args, **kwargs))

    def stream_stream(self, *args: Any, **kwargs: Any) -> Any:
        return _StreamStream(self._channel, lambda real: real.stream_stream(*args, **kwargs))

    def subscribe(self, callback: Any, try_to_connect: bool = False) -> None:
        self._channel.get().subscribe(callback, try_to_connect)

    def unsubscribe(self, callback: Any) -> None:
        if real := self._channel.peek():
            real.unsubscribe(callback)

    def close(self) -> None:
        with self._channel.lock:
            self._closed.set()
        if real := self._channel.peek():
            real.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


def _open(open_channel: Callable[[], grpc.Channel], closed: threading.Event) -> grpc.Channel:
    if closed.is_set():
        raise ValueError("Cannot invoke RPC on closed channel!")  # as grpcio says it
    return open_channel()


class _Method:
    def __init__(
        self, channel: PerProcess[grpc.Channel], bind: Callable[[grpc.Channel], Any]
    ) -> None:
        self._bound: PerProcess[Any] = PerProcess(lambda: bind(channel.get()))

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        return self._bound.get()(*args, **kwargs)


class _UnaryResponse(_Method):
    def with_call(self, *args: Any, **kwargs: Any) -> Any:
        return self._bound.get().with_call(*args, **kwargs)

    def future(self, *args: Any, **kwargs: Any) -> Any:
        return self._bound.get().future(*args, **kwargs)


# Client libraries tell the four kinds of method apart by these base classes.
class _UnaryUnary(_UnaryResponse, grpc.UnaryUnaryMultiCallable):  # type: ignore[type-arg]
    pass


class _UnaryStream(_Method, grpc.UnaryStreamMultiCallable):  # type: ignore[type-arg]
    pass


class _StreamUnary(_UnaryResponse, grpc.StreamUnaryMultiCallable):  # type: ignore[type-arg]
    pass


class _StreamStream(_Method, grpc.StreamStreamMultiCallable):  # type: ignore[type-arg]
    pass
