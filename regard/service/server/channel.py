"""Calls in both directions between two processes, over a socket that only they hold."""

import asyncio
import itertools
import pickle
import socket
from collections.abc import Awaitable, Callable
from typing import Any, Generic, NamedTuple, TypeVar

from regard.errors import NotReadyError

BUFFER_BYTES = 8 * 2**20
LENGTH_BYTES = 8

Outgoing = TypeVar("Outgoing")
Incoming = TypeVar("Incoming")


class Call(NamedTuple):
    number: int
    message: Any


class Cancel(NamedTuple):
    number: int


class Reply(NamedTuple):
    number: int
    result: Any
    error: Exception | None


class Channel(Generic[Outgoing, Incoming]):
    def __init__(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        self._reader, self._writer, self._numbers = reader, writer, itertools.count()
        self._loop = asyncio.get_running_loop()
        self._waiting: dict[int, asyncio.Future[Any]] = {}
        self._handling: dict[int, asyncio.Task[None]] = {}

    @classmethod
    async def open(cls, end: socket.socket) -> "Channel[Outgoing, Incoming]":
        end.setsockopt(socket.SOL_SOCKET, socket.SO_SNDBUF, BUFFER_BYTES)
        return cls(*await asyncio.open_connection(sock=end, limit=BUFFER_BYTES))

    async def call(self, message: Outgoing) -> Any:
        """Send a message and await its reply. Cancelling this cancels the other side's work."""
        if self._writer.is_closing():
            raise _gone()
        number = next(self._numbers)
        reply = self._waiting[number] = self._loop.create_future()
        try:
            self._send(Call(number, message))
            return await reply
        finally:
            if self._waiting.pop(number, None):
                self._send(Cancel(number))

    def post(self, message: Outgoing) -> None:
        """Send a message from any thread, and ignore its reply."""
        if not self._loop.is_closed():
            self._loop.call_soon_threadsafe(lambda: self._send(Call(next(self._numbers), message)))

    async def listen(self, handle: Callable[[Incoming], Awaitable[Any]]) -> None:
        """Handle the other side's messages, and take its replies, until it is gone."""
        try:
            while True:
                length = int.from_bytes(await self._reader.readexactly(LENGTH_BYTES))
                self._dispatch(pickle.loads(await self._reader.readexactly(length)), handle)
        except (asyncio.IncompleteReadError, ConnectionError):
            self._writer.close()
        for number in list(self._waiting):
            self._settle(Reply(number, None, _gone()))
        for task in self._handling.values():
            task.cancel()

    def _dispatch(
        self, received: Call | Cancel | Reply, handle: Callable[[Incoming], Awaitable[Any]]
    ) -> None:
        match received:
            case Call(number):
                self._handling[number] = asyncio.create_task(self._answer(received, handle))
            case Cancel(number):
                if task := self._handling.pop(number, None):
                    task.cancel()
            case Reply():
                self._settle(received)

    async def _answer(self, call: Call, handle: Callable[[Incoming], Awaitable[Any]]) -> None:
        try:
            self._send(Reply(call.number, await handle(call.message), None))
        except Exception as error:
            self._send(Reply(call.number, None, error))
        self._handling.pop(call.number, None)

    def _settle(self, reply: Reply) -> None:
        if (waiting := self._waiting.pop(reply.number, None)) and not waiting.done():
            if reply.error:
                waiting.set_exception(reply.error)
            else:
                waiting.set_result(reply.result)

    def _send(self, envelope: Call | Cancel | Reply) -> None:
        """Write without waiting for room, since admission has bounded what can be on its way."""
        if not self._writer.is_closing():
            data = pickle.dumps(envelope, pickle.HIGHEST_PROTOCOL)
            self._writer.writelines((len(data).to_bytes(LENGTH_BYTES), data))


def _gone() -> NotReadyError:
    return NotReadyError("Another of the server's processes has stopped.")
