import asyncio
import io
import pickle
import socket
import types

import pytest

from regard import catalog
from regard.errors import NotReadyError
from regard.runtime.devices.device import find_device
from regard.runtime.loading import make_model
from regard.runtime.precision import start_backend
from regard.runtime.scheduling.pixel_budget import DECODING_PIXELS, PixelClaim, process_pixel_budget
from regard.runtime.translation.alignment import Selection
from regard.runtime.translation.job import Options
from regard.runtime.vision.maps import Question
from regard.service.server.channel import Channel
from regard.service.server.remote import RemoteBackend, RemotePixelBudget, answer_worker
from regard.settings import ModelSettings

pytestmark = pytest.mark.anyio


async def connect(backends):
    """The worker's channel, its socket, and the tasks of both sides."""
    ours, theirs = socket.socketpair()
    worker, owner = await Channel.open(ours), await Channel.open(theirs)
    return worker, ours, asyncio.gather(worker.listen(None), answer_worker(owner, backends))


async def test_no_function_and_no_picture_file_crosses_to_the_owner(bundles, photo, monkeypatch):
    functions, sent = set(), []

    class Spy(pickle.Pickler):
        def reducer_override(self, value):
            if isinstance(value, types.FunctionType):
                functions.add(value.__module__.partition(".")[0])
            return NotImplemented

    def dumps(value, protocol):
        Spy(file := io.BytesIO(), protocol).dump(value)
        sent.append(file.getvalue())
        return sent[-1]

    monkeypatch.setattr(pickle, "dumps", dumps)
    settings, large = ModelSettings(), photo(size=(2000, 1000))
    entries = catalog.resolve([str(bundles / "vit"), str(bundles / "t5")])
    backends = [start_backend(x.name, x.bundle, settings, find_device("cpu", 1)) for x in entries]
    channel, end, listening = await connect(dict(enumerate(backends)))
    classifier, translator = (
        make_model(x.name, x.bundle, settings, RemoteBackend(channel, n, backends[n].info))
        for n, x in enumerate(entries)
    )
    await classifier.attention_async(large, Question())
    await translator.attention_async("Good morning.", Options("de", "en"), Selection())
    end.shutdown(socket.SHUT_RDWR)
    await listening
    for each in (classifier, translator, *backends):
        each.close()
    assert functions == {"numpy"}  # which rebuilds its arrays with one
    assert not any(large[:999] in each for each in sent)


async def test_a_worker_that_dies_gives_its_pixels_back():
    channel, end, listening = await connect({})
    first, second = (PixelClaim(n, DECODING_PIXELS, n, None) for n in range(2))
    await RemotePixelBudget(channel).acquire(first)
    waiting = asyncio.create_task(process_pixel_budget().acquire(second))
    assert not (await asyncio.wait([waiting], timeout=0.1))[0]
    end.shutdown(socket.SHUT_RDWR)
    await asyncio.wait_for(asyncio.gather(listening, waiting), 20)
    process_pixel_budget().release(second)
    with pytest.raises(NotReadyError):
        await RemotePixelBudget(channel).acquire(first)
