"""A TCP proxy on loopback that stops forwarding without closing anything, as a broken network does."""

import asyncio
import contextlib
import threading
from urllib.parse import urlsplit

from tests.support.services import free_port


class Proxy:
    """Stands before the server of a URL. Its own `url` is the same, with the proxy's port.

    The kernel still acknowledges what either end sends, so TCP's keepalives and timeouts notice nothing.
    """

    def __init__(self, url):
        parts = urlsplit(url)
        self.port, self._server_port = free_port(), parts.port
        self.url = url.replace(f":{parts.port}", f":{self.port}", 1)
        self._open, self._silenced = set(), set()
        self._healthy = asyncio.Event()
        self._healthy.set()

    def __enter__(self):
        self._loop = asyncio.new_event_loop()
        self._thread = threading.Thread(target=self._loop.run_forever, name="proxy", daemon=True)
        self._thread.start()
        self._listener = self._run(asyncio.start_server(self._serve, "127.0.0.1", self.port))
        return self

    def __exit__(self, *_):
        self._run(self._close())
        self._loop.call_soon_threadsafe(self._loop.stop)
        self._thread.join()
        self._loop.close()

    @property
    def connections(self):
        """How many are open."""
        return len(self._open)

    def silence(self):
        """The connections that are open now never carry anything again, not even a close. New ones work."""
        self._call(lambda: self._silenced.update(self._open))

    def partition(self):
        """No connection carries anything, old or new, until `heal`."""
        self._call(self._healthy.clear)

    def heal(self):
        """Ends a partition. What was sent during it arrives late, as TCP would deliver it."""
        self._call(self._healthy.set)

    def _run(self, coroutine):
        return asyncio.run_coroutine_threadsafe(coroutine, self._loop).result()

    def _call(self, action):
        async def act():
            action()

        self._run(act())

    async def _serve(self, from_client, to_client):
        self._open.add(link := asyncio.current_task())
        with contextlib.ExitStack() as cleanup, contextlib.suppress(OSError, asyncio.CancelledError):
            cleanup.callback(self._open.discard, link)
            cleanup.callback(to_client.close)
            await self._healthy.wait()
            from_server, to_server = await asyncio.open_connection("127.0.0.1", self._server_port)
            cleanup.callback(to_server.close)
            await asyncio.gather(self._pump(link, from_client, to_server), self._pump(link, from_server, to_client))

    async def _pump(self, link, reader, writer):
        with contextlib.suppress(OSError):
            while data := await reader.read(1 << 16):
                await self._healthy.wait()
                if link not in self._silenced:
                    writer.write(data)
                    await writer.drain()
        await self._healthy.wait()
        if link not in self._silenced:
            writer.close()

    async def _close(self):
        self._listener.close()
        links = list(self._open)
        for link in links:
            link.cancel()
        await asyncio.gather(*links, return_exceptions=True)
