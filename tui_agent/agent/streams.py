"""The events of one run as an iterator. A failure is raised after the last of them."""

import asyncio
import queue
from collections.abc import AsyncGenerator, Awaitable, Callable, Generator
from concurrent.futures import ThreadPoolExecutor

from tui_agent.agent.events import Event, Listener
from tui_agent.interrupt import Interrupt

Subscribe = Callable[[Listener], Callable[[], None]]


def events_of(
    run: Callable[[Interrupt], object], subscribe: Subscribe
) -> Generator[Event, None, None]:
    seen: queue.SimpleQueue[Event | None] = queue.SimpleQueue()
    interrupt, unsubscribe = Interrupt(), subscribe(seen.put)
    with ThreadPoolExecutor(1) as thread:
        try:
            running = thread.submit(run, interrupt)
            running.add_done_callback(lambda _: seen.put(None))
            while event := seen.get():
                yield event
            running.result()
        finally:
            unsubscribe()
            interrupt.set()


async def async_events_of(
    run: Callable[[], Awaitable[object]], subscribe: Subscribe
) -> AsyncGenerator[Event, None]:
    loop = asyncio.get_running_loop()
    seen: asyncio.Queue[Event | None] = asyncio.Queue()

    def listen(event: Event) -> None:
        loop.call_soon_threadsafe(seen.put_nowait, event)

    unsubscribe = subscribe(listen)
    running = asyncio.ensure_future(run())
    running.add_done_callback(lambda _: seen.put_nowait(None))
    try:
        while event := await seen.get():
            yield event
        running.result()
    finally:
        unsubscribe()
        running.cancel()
        await asyncio.wait([running])
