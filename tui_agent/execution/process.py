"""A started command, and the thread that is its parent."""

import os
import subprocess
import threading
import time
from collections.abc import Callable
from concurrent.futures import Future

from tui_agent.workspace import system


class Process:
    """It has a thread to itself: a filter stays on that thread, and a sandbox dies with it."""

    def __init__(self, start: "Callable[[], subprocess.Popen[bytes]]") -> None:
        started: Future[subprocess.Popen[bytes]] = Future()

        def be_parent() -> None:
            try:
                popen = start()
            except BaseException as error:
                started.set_exception(error)
            else:
                started.set_result(popen)
                popen.wait()

        self._parent = threading.Thread(target=be_parent, daemon=True)
        self._parent.start()
        try:
            self.popen = started.result()
        except KeyboardInterrupt:
            system.end_process_group(started.result().pid, force=True)
            raise

    def wait(self) -> None:
        self._parent.join()
        # Until the system has let go of that thread, the witness counts it as the command.
        for _ in range(100):
            if not os.path.exists(f"/proc/self/task/{self._parent.native_id}"):
                break
            time.sleep(0.0001)
