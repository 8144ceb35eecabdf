"""A task that lives behind a web server: every reset and step is a real HTTP request."""

import asyncio
import contextlib
import http.client
import json
import random
import subprocess
import sys
from collections.abc import Iterator
from typing import Any
from urllib.parse import parse_qs, urlsplit

import gymnasium as gym


class WebGuess(gym.Env[Any, Any]):
    """The server shows a bit, and pays 1 for repeating it. An episode is 100 requests after its reset."""

    optimum = 100.0

    def __init__(self, port: int) -> None:
        self.observation_space = gym.spaces.Discrete(2)
        self.action_space = gym.spaces.Discrete(2)
        self._connection = http.client.HTTPConnection("127.0.0.1", port, timeout=30)

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[Any, dict[str, Any]]:
        super().reset(seed=seed)
        self._time = 0
        return self._get(f"/reset?seed={self.np_random.integers(2**31)}")["bit"], {}

    def step(self, action: Any) -> tuple[Any, float, bool, bool, dict[str, Any]]:
        answer = self._get(f"/step?action={action}")
        self._time += 1
        return answer["bit"], answer["reward"], False, self._time >= self.optimum, {}

    def close(self) -> None:
        self._connection.close()

    def _get(self, path: str) -> Any:
        self._connection.request("GET", path)
        return json.load(self._connection.getresponse())


@contextlib.contextmanager
def server(delay: float) -> Iterator[int]:
    """Runs the game's server in another process, on a free loopback port, which this yields.

    Each answer takes `delay` seconds.
    """
    with subprocess.Popen(
        [sys.executable, __file__, str(delay)], stdin=subprocess.PIPE, stdout=subprocess.PIPE
    ) as process:
        assert process.stdout
        yield int(process.stdout.readline())


async def _serve(delay: float) -> None:
    async def play(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        bits, bit = random.Random(0), 0
        with contextlib.closing(writer), contextlib.suppress(asyncio.IncompleteReadError, ConnectionError):
            while True:
                request = await reader.readuntil(b"\r\n\r\n")
                query = parse_qs(urlsplit(request.split()[1].decode()).query)
                await asyncio.sleep(delay)
                if "seed" in query:
                    bits.seed(query["seed"][0])
                reward, bit = int(query.get("action") == [str(bit)]), bits.randrange(2)
                body = json.dumps({"bit": bit, "reward": reward}).encode()
                writer.write(b"HTTP/1.1 200 OK\r\nContent-Length: %d\r\n\r\n%s" % (len(body), body))

    listener = await asyncio.start_server(play, "127.0.0.1", 0, backlog=256)
    print(listener.sockets[0].getsockname()[1], flush=True)
    await asyncio.to_thread(sys.stdin.read)  # until whoever started it lets go, or dies


if __name__ == "__main__":
    asyncio.run(_serve(float(sys.argv[1])))
