"""Calls from a worker to the process that owns the device, over a socket that only they hold."""

import asyncio
import itertools
import pickle
import socket
from collections.abc import AsyncIterator, Awaitable, Callable
from dataclasses import dataclass
from typing import Any

from regard.errors import NotReadyError
from regard.runtime.backend import Facts, Status
from regard.runtime.scheduling.work_queue import Done, Order

BUFFER_BYTES = 8 * 2**20
LENGTH_BYTES = 8


class _Channel:
    def __init__(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        self._reader, self._writer = reader, writer

    @classmethod
    async def open(cls, end: socket.socket) -> "_Channel":
        end.setsockopt(socket.SOL_SOCKET, socket.SO_SNDBUF, BUFFER_BYTES)
        return cls(*await asyncio.open_connection(sock=end, limit=BUFFER_BYTES))

    def send(self, *message: Any) -> None:
        """With no wait for room: admission has bounded what can be on its way."""
        if not self._writer.is_closing():
            data = pickle.dumps(message, pickle.HIGHEST_PROTOCOL)
            self._writer.writelines((len(data).to_bytes(LENGTH_BYTES), data))

    async def messages(self) -> AsyncIterator[Any]:
        """Until the other process is gone."""
        try:
            while True:
                length = int.from_bytes(await self._reader.readexactly(LENGTH_BYTES))
                yield pickle.loads(await self._reader.readexactly(length))
        except (asyncio.IncompleteReadError, ConnectionError):
            self._writer.close()


async def answer_calls(end: socket.socket, handle: Callable[..., Awaitable[Any]]) -> None:
    """The owner's side. A call's number alone withdraws it."""
    channel, running = await _Channel.open(end), dict[int, asyncio.Task[None]]()

    async def answer(number: int, arguments: list[Any]) -> None:
        try:
            channel.send(number, await handle(*arguments), None)
        except Exception as error:
            channel.send(number, None, error)
        running.pop(number, None)

    async for number, *arguments in channel.messages():
        if arguments:
            running[number] = asyncio.create_task(answer(number, arguments))
        elif task := running.pop(number, None):
            task.cancel()


class Link:
    """A worker's side."""

    def __init__(self, channel: _Channel) -> None:
        self._channel, self._numbers = channel, itertools.count()
        self._waiting: dict[int, asyncio.Future[Any]] = {}
        self.listening = asyncio.create_task(self._listen())
        """Ends when the owner is gone."""

    @classmethod
    async def open(cls, end: socket.socket) -> "Link":
        return cls(await _Channel.open(end))

    async def call(self, *arguments: Any) -> Any:
        if self.listening.done():
            raise _gone()
        number = next(self._numbers)
        answer = self._waiting[number] = asyncio.get_running_loop().create_future()
        try:
            self._channel.send(number, *arguments)
            return await answer
        finally:
            if self._waiting.pop(number, None):
                self._channel.send(number)

    async def _listen(self) -> None:
        async for number, result, error in self._channel.messages():
            self._settle(number, result, error)
        for number in list(self._waiting):
            self._settle(number, None, _gone())

    def _settle(self, number: int, result: Any, error: Exception | None) -> None:
        if (answer := self._waiting.pop(number, None)) and not answer.done():
            if error:
                answer.set_exception(error)
            else:
                answer.set_result(result)


@dataclass
class LinkedBackend:
    """One of the owner's backends, as a worker sees it."""

    link: Link
    index: int
    facts: Facts

    async def run(self, order: Order) -> Done:
        return Done(*await self.link.call("run", self.index, order))

    async def decode_large(self, order: Order) -> Done:
        return Done(*await self.link.call("decode_large", self.index, order))

    async def status(self) -> Status:
        status: Status = await self.link.call("status", self.index)
        return status

    def close(self) -> None:
        """The lanes are the owner's to stop."""


def _gone() -> NotReadyError:
    return NotReadyError("The process that runs the models has stopped.")
