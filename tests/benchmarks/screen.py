"""Through the screen, in a 160x48 pseudo-terminal. Text counts as shown when it is written."""

import contextlib
import re
import statistics
import termios
import time

import psutil

from tests.benchmarks.harness import benchmark, long_conversation, real_sources, source_tree
from tests.support.model_server import ModelServer, Reply
from tests.support.project import Project, save
from tests.support.terminal import PATIENCE_SECONDS, Terminal

DOWN = "\x1b[B"
LETTERS = [chr(code) for code in range(0x430, 0x450)]  # nothing else draws these


class Timed(Terminal):
    def time(self, keys, shown):
        """Milliseconds from sending `keys` until `shown` is written."""
        self.output = b""
        start = time.perf_counter()
        self.send(keys)
        while shown.encode() not in self.output:
            assert time.perf_counter() - start < 4 * PATIENCE_SECONDS, (shown, self.output[-2000:])
            self.output = self.output[-100_000:] + self.read(0.05)
        return (time.perf_counter() - start) * 1000

    def rest(self, seconds=0.3):
        while self.read(seconds):
            pass

    def worst_echo(self, seconds):
        echoes, end = [], time.perf_counter() + seconds
        while time.perf_counter() < end:
            echoes.append(self.time(LETTERS[len(echoes) % 32], LETTERS[len(echoes) % 32]))
            self.time("\x7f", "\x1b")
            pause = time.perf_counter() + 0.05
            while time.perf_counter() < pause:
                self.read(0.01)
        return max(echoes)

    def each_key(self, key, count=40):
        times = []
        for _ in range(count):
            times.append(self.time(key, "▌"))
            self.rest(0.03)
        return statistics.median(times)

    @property
    def mebibytes(self):
        with open(f"/proc/{self.process.pid}/status") as status:
            return int(re.search(r"VmHWM:\s+(\d+)", status.read())[1]) / 1024


@contextlib.contextmanager
def app(root, *arguments, settled=True):
    with ModelServer() as server:
        env = {"OPENAI_BASE_URL": server.url, "TUI_AGENT_MODEL": "scripted"}
        with Timed("--approve", "all", *arguments, cwd=root, size=(160, 48), **env) as terminal:
            terminal.server = server
            if settled:
                terminal.time("", "help")
                terminal.time("!echo $((6*7))$((6*7))\r", "4242")
                while psutil.Process(terminal.process.pid).cpu_percent(0.3) > 5:
                    terminal.rest(0.01)
            yield terminal


def streamed(root, name, chunks):
    with app(root) as terminal:
        terminal.server.script(Reply(chunks=[*chunks, "\n\nFINISHED"]))
        yield f"{name}, unthrottled, to its end (ms)", terminal.time("go\r", "FINISHED")


@benchmark(500, 5000, "lines")
def code_fence(root, lines):
    code = [
        line
        for file in real_sources()[:300]
        for line in file.read_text(errors="replace").splitlines()
    ]
    text = "````python\n" + "\n".join(code[:lines]) + "\n````"
    yield from streamed(root, "One code fence", re.findall(r".{1,4}", text, re.DOTALL))
    with app(root) as terminal:
        paste = "\r".join(code[:lines])
        yield "Paste (ms)", terminal.time(f"\x1b[200~{paste}\x1b[201~", "[paste 1")


class Paced(list):
    """Its chunks come one a millisecond."""

    def __iter__(self):
        start = time.perf_counter()
        for index, chunk in enumerate(self[:]):
            time.sleep(max(0, start + index / 1000 - time.perf_counter()))
            yield chunk


@benchmark(2000, 20_000, "tokens")
def steady_stream(root, tokens):
    section = (
        "## Step {0}\n\nRetry the **request** {0} times, then call `give_up()` and say why.\n\n"
        "- keep the first error\n- wait {0} seconds\n\n"
        "```python\nfor attempt in range({0}):  # then give up\n    send(request)\n```\n\n"
    )
    text = "".join(map(section.format, range(tokens)))[: 4 * tokens]
    with app(root) as terminal:
        chunks = Paced([*re.findall(r".{1,4}", text, re.DOTALL), "\nЖ"])
        terminal.server.script(Reply(chunks=chunks))
        process, written = psutil.Process(terminal.process.pid), b""
        before = sum(process.cpu_times()[:2])
        terminal.send("go\r")
        while "Ж".encode() not in written[-100_000:]:
            data = terminal.read(PATIENCE_SECONDS + tokens / 1000)
            assert data, written[-2000:]
            written += data
        yield "A reply at 1,000 a second, CPU (ms)", (sum(process.cpu_times()[:2]) - before) * 1000
        yield "Written to the terminal for it (kB)", len(written) / 1000


@benchmark(20, 200, "skills")
def first_paint(root, skills):
    for number in range(skills):
        save(root, f".claude/skills/s{number}/SKILL.md", "---\ndescription: One\n---\nDo it.\n")
    with app(root, settled=False) as terminal:
        yield "The first paint (ms)", terminal.time("", "help")
        yield "From there to the list of skills (ms)", terminal.time("", "/skills")


@benchmark(2000, 20_000, "characters")
def chinese(root, characters):
    paragraph = (
        "撤销不需要模型，也不需要版本库。每次修改都有**记录**，可以随时恢复，而且不会丢失用户自己的改动。"
        * 4
    )
    yield from streamed(
        root, "A reply in Chinese", ((paragraph + "\n\n") * characters)[:characters]
    )


@benchmark(100, 1000, "turns")
def long_history(root, turns):
    long_conversation(root, turns)
    with app(root, "--continue", settled=False) as terminal:
        yield "`--continue`, to the last reply (ms)", terminal.time("", f"End{turns}.")
        terminal.rest(1.5)
        termios.tcsetwinsize(terminal.tty, (40, 130))
        yield "Resize (ms)", terminal.time("", f"End{turns}.")
        terminal.rest()
        yield "Ctrl+T, to the diff (ms)", terminal.time("\x14", "hunk 1/1")
        terminal.rest()
        yield "A key in the timeline (ms)", terminal.each_key(DOWN)
        terminal.time("\x1b", "commands")
        terminal.rest()
        yield "`/undo`, to its report (ms)", terminal.time("/undo\r", f"Undo turn {turns}:")
        yield "Peak memory (MiB)", terminal.mebibytes


@benchmark(20, 200, "MB")
def loud_command(root, megabytes):
    with app(root) as terminal:
        command = (
            f"!yes 'a line of a build log' | head -c {megabytes}000000; echo; echo END$((1+1))\r"
        )
        yield "A command that prints that much (ms)", terminal.time(command, "END2")
        yield "Peak memory with it (MiB)", terminal.mebibytes


@benchmark(1000, 10_000, "files")
def busy_command(root, files):
    source_tree(root / "from", files)
    with app(root) as terminal:
        terminal.time("!while cp -r from to && rm -r to; do echo END$((1+1)); done\r", "END2")
        yield "Worst key echo while they are copied and deleted (ms)", terminal.worst_echo(5)


@benchmark(5000, 50_000, "files")
def many_files(root, files):
    source_tree(root, files)
    with app(root, settled=False) as terminal:
        terminal.time("", "help")
        yield (
            "Worst key echo during start-up and the first baseline (ms)",
            terminal.worst_echo(1 + files / 15_000),
        )
        terminal.time("!echo $((6*7))$((6*7))\r", "4242")
        terminal.rest()
        yield "`@`, to the first suggestions (ms)", terminal.time("@m4242", "module4242.py")
        terminal.rest()
        yield "`@`, a later key (ms)", terminal.time("\x7f3", "module4243.py")


@benchmark(10_000, 100_000, "lines")
def large_diff(root, lines):
    save(
        root,
        "big.py",
        "".join(f"{'old' if n % 10 == 5 else 'same'}_{n} = {n}\n" for n in range(lines)),
    )
    with Project(root) as project:
        project.turn("Rename")
        project.call("edit", path="big.py", old_string="old_", new_string="new_", replace_all=True)
    with app(root, "--continue", settled=False) as terminal:
        terminal.time("", "Rename")
        terminal.rest(2)
        yield (
            "A diff with a hunk every ten lines, first screen (ms)",
            terminal.time("\x14", "hunk 1/"),
        )
        terminal.time("\x1b", "commands")
        terminal.rest()
        terminal.send("\x0f")
        yield "Worst key echo while that diff loads (ms)", terminal.worst_echo(1)


@benchmark(200, 2000, "files")
def wide_turn(root, files):
    source_tree(root, files)
    with app(root) as terminal:
        terminal.time("!sed -i 's/^# /## /' */*/*.py\r", f"{files:,} files")
        terminal.rest(1)
        terminal.time("\x14", "hunk 1/")
        terminal.rest()
        terminal.time(DOWN + " ", "▌")  # a call this wide starts folded
        terminal.rest()
        yield "A key in a turn that changed them all (ms)", terminal.each_key(DOWN)
