"""Each row of the sandbox's table, against files and sockets that the test sets up."""

import contextlib
import ctypes
import importlib
import os
import re
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
from pathlib import Path

import psutil
import pytest

from tests.support.commands import has_ended
from tests.support.project import save, tree, wait_for
from tui_agent.execution.executor import Mask
from tui_agent.execution.jobs import Job
from tui_agent.execution.sandbox.layout import Layout
from tui_agent.execution.sandbox.sandbox import Sandbox
from tui_agent.execution.sandbox.seatbelt import guarded, profile
from tui_agent.workspace.paths import Workspace
from tui_agent.workspace.sensitive import is_private, is_secret, planted, secret_values

if sys.platform != "linux":
    pytest.skip("bubblewrap is for Linux", allow_module_level=True)

from tests.reliability.children import Child, in_child

bubblewrap = importlib.import_module("tui_agent.execution.sandbox.bubblewrap")  # while still root
ORDINARY, SET_DUMPABLE = 54321, 4
GIT = "git -c user.name=Me -c user.email=me@example.invalid"
SECRET = "hunter2-hunter2"


class Machine:
    """A home, a project in it, and the project's sandbox."""

    def __init__(self, top):
        self.home, self.root = top / "home", top / "home/project"
        self.root.mkdir(parents=True)
        (self.home / ".cache").mkdir()
        path = os.pathsep.join((os.path.dirname(shutil.which("bwrap") or "/bin/"), os.defpath))
        os.environ.clear()  # in a forked child
        os.environ.update(HOME=str(self.home), TUI_AGENT_HOME=str(self.home / "ours"), PATH=path)
        self.unkept = []
        self.sandbox = Sandbox(Workspace(self.root), lambda: self.unkept)
        if self.sandbox.problem:
            pytest.skip(self.sandbox.problem)
        self.overlays = "no overlays" not in self.sandbox.status()

    @contextlib.contextmanager
    def running(self, command, **how):
        self.executor = self.sandbox.executor(**how)
        with self.executor.launch(command, self.root, os.environ) as self.launch:
            pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
            with subprocess.Popen(
                self.launch.argv,
                env=self.launch.env,
                pass_fds=self.launch.pass_fds,
                stderr=subprocess.STDOUT,
                text=True,
                **pipes,
            ) as process:
                yield process

    def run(self, command, **how):
        self.executor = self.sandbox.executor(**how)
        job = Job(command, self.root, os.environ, self.executor)
        wait_for(job.exited.is_set)
        output = job.output()[0]
        assert "bwrap:" not in output
        return job.exit_code, output

    def does(self, command, **how):
        code, output = self.run(command, **how)
        assert code == 0, output
        return output

    def cannot(self, command, **how):
        """Returns what the model is told."""
        code, output = self.run(command, **how)
        assert code != 0 and SECRET not in output, (command, output)
        return self.executor.explain(output, code)

    def remarks(self, command, **how):
        code, output = self.run(command, **how)
        return self.executor.explain(output, code)

    def outside(self, command):
        return subprocess.check_output(command, shell=True, cwd=self.root, text=True)


def for_each_user(story):
    @pytest.mark.parametrize("user", ["root", "ordinary"])
    def test(user):
        if user == "root" and os.getuid():
            pytest.skip("not root")

        def as_that_user():
            if user == "ordinary" and not os.getuid():
                os.setgroups([])
                os.setresgid(ORDINARY, ORDINARY, ORDINARY)
                os.setresuid(ORDINARY, ORDINARY, ORDINARY)
                ctypes.CDLL(None).prctl(SET_DUMPABLE, 1, 0, 0, 0)  # as after a real login
            os.chdir("/")
            tempfile.tempdir = "/tmp"
            with tempfile.TemporaryDirectory() as top:
                machine = Machine(Path(top).resolve())
                with contextlib.closing(machine.sandbox):
                    story(machine)

        in_child(as_that_user)

    return test


def connect(address):
    if isinstance(address, int):
        return f"echo > /dev/tcp/127.0.0.1/{address}"
    peer = str(address).replace("\0", "\\0")
    return f"""perl -MIO::Socket::UNIX -e 'IO::Socket::UNIX->new(Peer => "{peer}") or die $!'"""


def listening(address):
    server = socket.socket(socket.AF_UNIX)
    server.bind(str(address))
    server.listen()
    return server


@for_each_user
def test_the_workspace_is_writable(machine):
    save(machine.root, "src/old.py", "old")
    save(machine.root, "src/.env", SECRET)
    machine.does("echo new > a; ln a src/b; mv src/old.py .; mkdir -p x/y; mv x z; chmod +x a")

    assert {"a", "src/b", "old.py", "z/y"} < set(tree(machine.root))
    assert (machine.root / "a").stat().st_uid == os.getuid()


@for_each_user
def test_but_not_what_undo_leaves_alone_or_what_would_run_unasked(machine):
    machine.outside("git init -q; git init -q vendor/lib; git config core.hooksPath scripts/hooks")
    machine.outside("ln -s ../../check.sh .git/hooks/pre-push")
    files = (
        *(".git/description", "vendor/lib/.git/description", ".hg/hgrc", ".venv/bin/tool"),
        *("env/pyvenv.cfg", "web/node_modules/a/index.js", ".husky/pre-commit", "check.sh"),
        *("deep/er/.vscode/tasks.json", ".pre-commit-config.yaml", "scripts/hooks/pre-commit"),
        "too-large.bin",
    )
    machine.unkept = ["too-large.bin"]
    for path in files:
        save(machine.root, path, "as it was")

    for path in files:
        assert "outside=" in machine.cannot(f"echo changed > {path}")
    machine.cannot("touch .git/hooks/post-commit")
    machine.cannot("mv vendor __pycache__")
    machine.does("mkdir -p web/node_modules/.cache/x web/node_modules/.vite-temp")
    machine.cannot("rm -rf ./* ./.[a-z]*")
    assert {(machine.root / path).read_text() for path in files} == {"as it was"}


@for_each_user
def test_the_rest_of_the_disk_is_readable_and_not_writable(machine):
    save(machine.home, "notes.txt", "mine")
    (machine.root / "link").symlink_to("../notes.txt")

    assert machine.does("cat ~/notes.txt; test -r /etc/passwd") == "mine"
    for attempt in ("echo x > ~/notes.txt", "echo x > link", "rm ~/notes.txt", "touch ../new"):
        assert "cannot write outside" in machine.cannot(attempt)
    machine.cannot("ln ~/notes.txt hard")
    machine.cannot("test -w /proc/sys/kernel/core_pattern")
    assert "CapEff:\t0000000000000000" in machine.does("cat /proc/self/status")
    assert (machine.home / "notes.txt").read_text() == "mine"


@for_each_user
def test_the_temporary_folder_is_private_and_lasts_for_the_conversation(machine):
    name = f"/tmp/note-{os.getpid()}"
    machine.does(f'echo kept > {name}; test "$TMPDIR" = /tmp')

    assert machine.does(f"cat {name}") == "kept\n"
    assert not os.path.exists(name)
    real = machine.sandbox.real_path(Path(name))
    assert real.read_text() == "kept\n"
    with tempfile.NamedTemporaryFile("w", buffering=1) as log:
        log.write("the user's log\n")
        assert machine.does(f"cat {log.name}") == "the user's log\n"
        by_a_script = f"cat $TMPDIR/{os.path.basename(log.name)}"
        said = machine.cannot(f"echo FileNotFoundError; {by_a_script}")
        assert "spells it out" in said and "network" not in said
        with machine.running(f"echo; read; cat {log.name}") as job:
            job.stdout.readline()
            assert machine.does(by_a_script) == job.communicate("\n")[0] == "the user's log\n"
    machine.does(f"echo own > {log.name}")
    with tempfile.NamedTemporaryFile(suffix=" a b.csv") as table:
        machine.does(f"cat '{table.name}'")
        machine.does(f"cat {table.name.split()[0]}*")
    machine.does("mkdir /tmp/shut; ln -s ~ /tmp/shut/home; chmod 500 /tmp/shut")
    machine.home.chmod(0o751)
    machine.sandbox.close()
    assert not real.parent.exists() and machine.home.stat().st_mode & 0o777 == 0o751
    machine.cannot(f"cat {name}")


@for_each_user
def test_caches_work_and_no_write_reaches_the_real_ones(machine):
    save(machine.home, ".cache/uv/entry", "real")
    cache = '"${UV_CACHE_DIR:-$HOME/.cache/uv}"'

    assert machine.does("cat ~/.cache/uv/entry") == "real"
    assert machine.does(f"mkdir -p {cache}; cd {cache}; echo 1 | tee entry new > /dev/null") == ""
    assert [each.read_text() for each in (machine.home / ".cache/uv").iterdir()] == ["real"]


@for_each_user
def test_secrets_are_hidden_however_late_or_deep_they_come(machine):
    machine.does("true")
    inside = (".env", "a/b/c/d/e/.env.local", "keys/id_rsa", ".aws/config", ".kube/config")
    inside += (".next/standalone/.env",)
    at_home = (".ssh/work", ".netrc", ".config/gh/hosts.yml", ".tool/auth.json", ".bash_history")
    others = ("ours/config.toml", "ours/workspaces/x/history.db", "shared/values", "other/.env")
    for path in inside:
        save(machine.root, path, SECRET)
    for path in (*at_home, *others):
        save(machine.home, path, SECRET)
    (machine.root / "linked.env").symlink_to("../shared/values")
    save(machine.root, "shut/.env", SECRET)
    (machine.root / "shut").chmod(0)

    for path in (*inside, "linked.env", *(f"~/{each}" for each in (*at_home, *others))):
        machine.cannot(f"cat {path}")
    assert "hides likely secrets" in machine.cannot("cat .env")
    for attempt in ("mv .env x", "ln .env x", "mv .kube x", "mv a node_modules", "echo > .env"):
        machine.run(attempt)
    machine.run("touch a/CACHEDIR.TAG keys/pyvenv.cfg; chmod 700 shut")
    machine.does("rm linked.env")
    machine.cannot("cat ../shared/values")
    assert SECRET not in machine.run("chmod 700 shut; grep -r hunter .")[1]
    assert (machine.root / ".env").read_text() == SECRET


@for_each_user
def test_what_only_looks_like_a_secret_is_readable(machine):
    save(machine.root, ".env.example", "A=\n")
    save(machine.root, "ca.pem", "-----BEGIN CERTIFICATE-----\n")
    save(machine.root, "src/credentials/__init__.py", "")
    save(machine.root, ".venv/lib/site-packages/pkg/test.key", "")
    save(machine.root, ".npmrc", f"save-exact=true\n//example.invalid/:_authToken={SECRET}\n")

    save(machine.home, ".claude/skills/tidy/SKILL.md", "")
    save(machine.home, ".claude/settings.json", SECRET)

    machine.does("cat ~/.claude/skills/tidy/SKILL.md")
    machine.cannot("cat ~/.claude/settings.json")
    machine.does("cat .env.example ca.pem src/credentials/* .venv/lib/*/*/test.key")
    assert machine.does("cat .npmrc") == "save-exact=true\n"


@for_each_user
def test_git_works_as_outside_and_shows_no_secret(machine):
    save(machine.root, ".env", f"TOKEN={SECRET}\n")
    save(machine.root, "a.txt", "one\n")
    save(machine.root, "lib/test.key", SECRET)
    for folder in ("lib", "."):
        machine.outside(f"cd {folder}; git init -q; git add -A 2>&1; {GIT} commit -qm first")
    machine.outside("echo two > a.txt")
    machine.outside(f"git remote add origin https://me:{SECRET}@example.invalid/repo")

    for command in ("git status | head", "git diff", "git log --stat"):
        assert machine.does(command) == machine.outside(command)
    assert machine.does("git remote get-url origin") == "https://example.invalid/repo\n"
    assert machine.does("git show HEAD:.env") == "TOKEN=[a secret]\n"
    assert "version control" in machine.cannot(f"{GIT} commit -am second")


@for_each_user
def test_a_hidden_file_is_still_a_file_and_what_needs_it_fails_aloud(machine):
    save(machine.root, ".env", SECRET)

    machine.does("test -f .env && ! test -r .env")
    for command in ("tar czf /tmp/a.tgz .env", "cp -r . /tmp/copy", "chmod 600 .env; cat .env"):
        assert "hides likely secrets" in machine.cannot(command)
    assert "cannot read .env," in machine.sandbox.describe()
    assert "secret:PATH" in machine.sandbox.describe()


@for_each_user
def test_a_committed_fixture_is_an_ordinary_file_until_the_user_changes_it(machine):
    save(machine.root, "tests/fx/server.key", "-----BEGIN PRIVATE KEY-----\nMIIEvQIBADANBgkqhkiG\n")
    save(machine.root, ".env.development", "PORT=3000\nMAPS=a1b2c3d4e5f6a7b8c9\n")
    for path in (".envrc", "prod.tfstate"):
        save(machine.root, path, SECRET)
    machine.outside(f"git init -q; git add -A; {GIT} commit -qm first")

    assert machine.does("cat .env.development") == "PORT=3000\nMAPS=[a secret]\n"
    assert machine.does("tail -1 tests/fx/server.key") == "[a secret]\n"
    assert machine.remarks("git status") == ""
    assert " D tests/fx/server.key" in machine.does("mv tests test; git status -s; mv test tests")
    for command in ("cat .envrc", "echo > .envrc", "cat prod.tfstate"):
        machine.cannot(command)

    save(machine.root, ".env.development", f"PORT=3000\nMINE={SECRET}\n")
    machine.cannot("cat .env.development")
    assert machine.does("git diff") == ""
    for command in ("git status -s", "git diff --stat"):
        assert "but .env.development changed too" in machine.remarks(command)


@for_each_user
def test_the_model_is_told_what_would_mislead_it(machine):
    assert "use jobs" in machine.remarks("ps aux | grep server")
    assert machine.remarks("echo ps") == ""
    no_index = "ERROR: Could not find a version that satisfies six (from versions: none)"
    assert "no network" in machine.executor.explain(no_index, 1)
    assert "was dropped" in machine.remarks("echo x > p.txt", read_only=True)
    assert machine.remarks("ls | head", read_only=True) == ""


@for_each_user
def test_a_later_start_removes_the_temporary_folder_of_a_killed_run_only(machine):
    def work_until_killed():
        machine.sandbox = Sandbox(Workspace(machine.root))
        machine.does("echo 1 > /tmp/left")
        (machine.root / "where").symlink_to(machine.sandbox.real_path(Path("/tmp/left")))
        signal.pause()

    killed = Child(work_until_killed)
    wait_for((machine.root / "where").exists)
    left = (machine.root / "where").resolve()
    machine.sandbox.warm_up()
    assert left.exists()
    os.kill(killed.pid, signal.SIGKILL)
    killed.wait()
    machine.sandbox.warm_up()

    wait_for(lambda: not left.parent.parent.exists())  # another run may be the one to sweep it


@for_each_user
def test_a_named_secret_can_be_read_and_its_values_are_masked(machine):
    save(machine.root, ".env", f'DEBUG=1\nexport API="{SECRET}"\n')
    save(machine.root, "other.env", SECRET)
    allowed = {"readable_secrets": [".env"]}

    assert machine.does(". ./.env; echo $DEBUG $API ${#API}", **allowed) == "1 [a secret] 15\n"
    machine.cannot("cat other.env", **allowed)
    machine.cannot("mv .env plain.txt", **allowed)


@for_each_user
def test_secret_variables_and_other_processes_are_hidden(machine):
    names = ("GITHUB_TOKEN", "AWS_SECRET_ACCESS_KEY", "PGPASSWORD", "STRIPE_KEY", "SSH_AUTH_SOCK")
    os.environ.update(
        dict.fromkeys(names, SECRET), TOKENIZERS_PARALLELISM="no", GIT_AUTHOR_NAME="I"
    )
    os.environ["INNOCENT"] = f"ghp_{SECRET}-more"
    os.environ["DATABASE_URL"] = f"postgres://me:{SECRET}@db/app"

    assert SECRET not in machine.does("cat /proc/[0-9]*/environ; env")
    assert machine.does("echo $TOKENIZERS_PARALLELISM $GIT_AUTHOR_NAME") == "no I\n"
    assert machine.does("echo /proc/[0-9]*") == "/proc/1 /proc/2\n"
    machine.cannot(f"kill -0 {os.getpid()}")


@for_each_user
def test_no_port_or_socket_of_the_host_answers(machine):
    port = socket.create_server(("127.0.0.1", 0))
    os.chdir(machine.home)
    places = [machine.home / "a.sock", machine.root / "b.sock", f"\0test-{os.getpid()}"]
    servers = [port, listening("relative.sock"), *map(listening, places)]
    addresses = (port.getsockname()[1], machine.home / "relative.sock", *places)

    for landlock in (bubblewrap._landlock_version(), 0):  # and as on an older kernel
        bubblewrap._landlock_version = lambda version=landlock: version
        for address in addresses:
            machine.cannot(connect(address))
    for server, address in zip(servers, addresses, strict=True):
        server.setblocking(False)
        with pytest.raises(BlockingIOError):
            server.accept()
        subprocess.run(["bash", "-c", connect(address)], check=True)
        server.accept()
    assert machine.does("tail -n +3 /proc/net/route; grep -o lo: /proc/net/dev") == "lo:\n"


@for_each_user
def test_nor_does_a_socket_that_the_host_opens_meanwhile(machine):
    if bubblewrap._landlock_version() < 9:
        pytest.skip("it takes Landlock's ninth version")
    with machine.running(f"echo; read; {connect(machine.home / 'late.sock')}") as process:
        process.stdout.readline()
        with listening(machine.home / "late.sock"):
            assert "Permission denied" in process.communicate("\n")[0]


@for_each_user
def test_its_own_servers_answer_even_from_the_next_command(machine):
    serve = """perl -MIO::Socket -e '$| = 1;
        $own = IO::Socket::UNIX->new(Local => "own.sock", Listen => 1);
        IO::Socket::UNIX->new(Peer => "own.sock") or die $!;
        $port = IO::Socket::INET->new(LocalAddr => "127.0.0.1", Listen => 1);
        print $port->sockport, "\\n"; <STDIN>'"""
    with machine.running(serve) as server:
        machine.does(connect(int(server.stdout.readline())))


@for_each_user
def test_it_ends_with_us_even_at_a_kill(machine):
    def start_and_wait():
        with machine.running("setsid sleep 600 & touch started; wait") as process:
            process.wait()

    ours = Child(start_and_wait)
    wait_for((machine.root / "started").exists)
    started = psutil.Process(ours.pid).children(recursive=True)
    os.kill(ours.pid, signal.SIGKILL)
    ours.wait()

    assert len(started) >= 3
    wait_for(lambda: all(map(has_ended, started)))


@for_each_user
def test_in_plan_mode_nothing_reaches_the_workspace(machine):
    for path in ("src/a.py", "src/.env", "node_modules/a/index.js"):
        save(machine.root, path, SECRET if ".env" in path else "kept")
    before = tree(machine.root)

    code, _ = machine.run("mkdir build && echo 1 > build/out && rm src/a.py", read_only=True)

    assert (code == 0) == machine.overlays
    assert "plan" in machine.cannot("cat src/.env", read_only=True)
    assert tree(machine.root) == before


@pytest.fixture
def stand_in(tmp_path, monkeypatch):
    """Puts a script first on the path, under bubblewrap's name."""

    def install(script, folder=tmp_path / "bin"):
        save(folder, "bwrap", f"#!/bin/bash\n{script}\n")
        (folder / "bwrap").chmod(0o755)
        monkeypatch.setenv("PATH", f"{folder}:{os.environ['PATH']}")

    return install


@pytest.mark.parametrize(
    ("script", "said"),
    [
        ("echo 'bwrap: setting up uid map: Permission denied' >&2; exit 1", "namespaces"),
        ("echo 'bwrap: Unknown option --cap-drop' >&2; exit 1", "too old"),
        (
            'while [ $# != 0 -a "$1" != probe ]; do set -- "${@:2}"; all+=("$1"); done\n'
            '[ $# != 0 ] && exec bash -c "${all[-2]}" "$@"',
            "did not stop a write outside or a read of a hidden file or a connection to the host",
        ),
    ],
)
def test_a_bubblewrap_that_fails_its_probe_is_not_trusted(root, stand_in, script, said):
    stand_in(script)
    sandbox = Sandbox(Workspace(root))

    assert said in sandbox.problem
    with pytest.raises(OSError, match="no sandbox"), sandbox.executor().launch("ls", root, {}):
        pass


def test_without_bubblewrap_it_says_how_to_get_it_and_takes_none_from_the_workspace(
    root, stand_in, monkeypatch
):
    monkeypatch.setenv("PATH", "/nowhere")
    stand_in("", root / ".venv/bin")

    assert "apt install bubblewrap" in Sandbox(Workspace(root)).status()


def test_a_bubblewrap_with_no_overlays_still_confines_and_says_what_it_lacks(root, stand_in):
    if problem := Sandbox(Workspace(root)).problem:
        pytest.skip(problem)
    stand_in(f'[[ "$*" != *--overlay-src* ]] && exec {shutil.which("bwrap")} "$@"')

    def story():
        machine = Machine(root)
        assert "0.11" in machine.sandbox.status()
        machine.does('mkdir -p "$UV_CACHE_DIR"; touch a')
        machine.cannot("touch ~/a")
        machine.cannot("touch b", read_only=True)
        machine.sandbox.close()

    in_child(story)


def test_what_the_sandbox_hides_outside_the_workspace_is_private_to_the_file_tools_too():
    home = Path.home().resolve()
    hidden = ("/run/secrets/db", "/tmp/krb5cc_1000", "/proc/1/environ", home / ".ssh/work")
    shown = ("/usr/lib/a.py", "/run/media/disk/a.py", home / ".claude/skills/a/SKILL.md")

    assert all(is_private(Path(each)) for each in hidden)
    assert not any(is_private(Path(each)) for each in shown)


@pytest.mark.parametrize(
    "copy",
    [
        *(".env~", "#.env#", ".env___jb_tmp___", ".env_old", ".env copy 2", "a/server.key.bak"),
        *(".secrets.yml.swp", "prod.env.~1~", ".kube/config.orig"),
    ],
)
def test_an_editors_copy_of_a_secret_is_one(copy):
    assert is_secret(copy)
    assert not is_secret(re.sub("env|key|secrets|config", "notes", copy))


def test_the_user_is_told_of_a_new_file_that_would_run_unasked():
    assert planted(["src/a.py", "README.md"]) == ""
    told = planted(["a.py", ".envrc", "web/.vscode/tasks.json", "sub/.git"])
    assert "created .envrc, sub/.git, web/.vscode, which" in told


@pytest.mark.parametrize(
    "text",
    [
        f"\ufeffA={SECRET}\r\nMODE=development\r\n",
        f"export A='{SECRET}' # mine\nPORT=8080\n",
        f'{{"user": "me", "password": "{SECRET}"}}',
        f"db:\n  url: postgres://me:{SECRET}@db/app\n",
        f"-----BEGIN KEY-----\n{SECRET}\n-----END KEY-----\n",
    ],
)
def test_a_value_is_masked_in_any_format_and_however_the_output_is_cut(text):
    mask = Mask(secret_values(text, every=True))
    shown = "".join(map(mask.feed, f"{SECRET} development 8080 hunt")) + mask.feed("", last=True)

    assert shown == "[a secret] development 8080 hunt"


def test_seatbelts_profile_keeps_a_name_as_text_and_puts_each_denial_after_its_allowance():
    hidden = '/w/a") (allow default) ("\\.env'
    layout = Layout("/w", "/p", protected={"/w/.git"}, hidden={hidden})
    text = profile(layout, ["5432"])

    assert '(subpath "/w/a\\") (allow default) (\\"\\\\.env")' in text
    assert text.index('(allow file-write* (subpath "/w"))') < text.index('(subpath "/w/.git")')
    assert text.endswith('(deny network-outbound (remote ip "localhost:5432"))')
    layout.read_only = True
    assert '(allow file-write* (subpath "/w"))' not in profile(layout, [])


def test_seatbelts_guard_ends_a_command_whose_parent_has_gone():
    with guarded(["sleep", "600"], os.environ) as launch:
        process = subprocess.Popen(launch.argv, pass_fds=launch.pass_fds, start_new_session=True)

    assert process.wait(30) == -signal.SIGKILL
