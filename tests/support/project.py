"""A workspace with a real store, tools and recorder, driven without a model."""

import contextlib
import json
import os
import stat
import time
from dataclasses import replace
from functools import partial

from tui_agent.history.log import journal
from tui_agent.history.log.conversation import Conversation
from tui_agent.history.log.records import Reversibility
from tui_agent.history.observe.opening import open_store
from tui_agent.history.observe.recorder import Recorder
from tui_agent.history.undo.manager import UndoManager
from tui_agent.interrupt import Interrupt
from tui_agent.tools.base import ToolRegistry
from tui_agent.tools.builtin import register_builtin_tools
from tui_agent.tools.call import CallContext
from tui_agent.workspace.coverage import Budgets
from tui_agent.workspace.disk import changed_before
from tui_agent.workspace.paths import Workspace


def save(root, path, content):
    """As the user's editor would."""
    file = root / path
    file.parent.mkdir(parents=True, exist_ok=True)
    file.write_bytes(content.encode() if isinstance(content, str) else content)


def numbered(count=50, **replaced):
    """Lines "line 1" to "line 50", but for those given as `line_3="three"`."""
    return "".join(f"{replaced.get(f'line_{n}', f'line {n}')}\n" for n in range(1, count + 1))


def wait_for(condition):
    deadline = time.monotonic() + 30
    while not condition():
        assert time.monotonic() < deadline, "the condition never held"
        time.sleep(0.005)


def wait_until_old(file):
    """Until its timestamp is surely earlier than anything that happens next."""
    wait_for(lambda: changed_before(file.stat(), time.time_ns()))


def tree(root):
    """Every path but .git with its kind, mode and bytes."""
    found = {}
    for folder, folders, files in os.walk(root):
        folders[:] = [name for name in folders if name != ".git"]
        for name in folders + files:
            path = os.path.join(folder, name)
            mode = os.lstat(path).st_mode
            if stat.S_ISLNK(mode):
                entry = ("symlink", os.readlink(path))
            elif stat.S_ISREG(mode):
                with open(path, "rb") as file:
                    entry = ("file", stat.S_IMODE(mode), file.read())
            else:
                entry = ("folder" if stat.S_ISDIR(mode) else "special", stat.S_IMODE(mode))
            found[os.path.relpath(path, root)] = entry
    return found


class Project:
    def __init__(self, root, budgets=None):
        self.root, self.budgets = root, budgets or Budgets()
        self._open(None)

    def _open(self, conversation):
        workspace = Workspace(self.root)
        self.store = open_store(workspace, self.budgets)
        if conversation is None:
            self.conversation = Conversation.start(self.store)
        else:
            self.conversation = Conversation(self.store, conversation)
            self.conversation.claim()
        self.undo = UndoManager(self.conversation)
        self.recorder = Recorder(self.store, self.budgets)
        self.registry = ToolRegistry(self.store)
        self._jobs = register_builtin_tools(self.registry, workspace, os.environ.copy)

    def close(self):
        self._jobs.close()
        self.recorder.close()
        self.store.close()

    def restart(self):
        self.resume(self.conversation.id)

    def resume(self, conversation):
        self.close()
        self._open(conversation)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.close()

    def save(self, path, content):
        save(self.root, path, content)

    def text(self, path):
        return (self.root / path).read_bytes().decode()

    def tree(self):
        return tree(self.root)

    def turn(self, prompt="do it"):
        number = self.conversation.begin_turn(prompt)
        self.conversation.append(number, json.dumps({"type": "prompt", "text": prompt}).encode())
        return number

    def messages(self):
        return [body for _, _, body in self.conversation.branch()]

    def last_call(self):
        return self.undo.turns()[-1].calls[-1]

    def call(self, name, /, *, context=None, **arguments):
        """Run a tool as part of the newest turn."""
        tool, context = self.registry.tools[name], context or CallContext()
        facts = (name, json.dumps(arguments), tool.summary(arguments), tool.reversibility)
        call = journal.begin_call(self.store, self.conversation.newest_turn, *facts)
        observing = partial(self.recorder.observing, call, context.interrupt)
        response = tool.run(arguments, replace(context, call=call, observing=observing))
        journal.end_call(self.store, call, succeeded=response.ok)
        return response

    @contextlib.contextmanager
    def command_running(self):
        """A command that lasts as long as the block, for things that happen meanwhile."""
        facts = ("shell", "{}", "", Reversibility.PARTIAL)
        call = journal.begin_call(self.store, self.conversation.newest_turn, *facts)
        with self.recorder.observing(call, Interrupt()):
            yield
        journal.end_call(self.store, call, succeeded=True)

    def _must(self, name, /, **arguments):
        response = self.call(name, **arguments)
        assert response.ok, response.text
        return response

    def edit(self, path, old, new):
        self._must("read", path=path)
        return self._must("edit", path=path, old_string=old, new_string=new)

    def write(self, path, content):
        self.call("read", path=path)
        return self._must("write", path=path, content=content)

    def shell(self, command):
        return self._must("shell", command=command)
