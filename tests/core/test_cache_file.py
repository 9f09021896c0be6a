import os
import sqlite3
import subprocess
import sys
import textwrap
from contextlib import closing

import pytest

from selfrelease.core.cache import Cache
from tests.support.machine import lacking, sandbox_problem

SECRET = b"tok-4f9a1c77e2b0"
PRELUDE = """
import os, resource, sys
from pathlib import Path
from selfrelease.core.cache import Cache
folder = Path(sys.argv[1])
"""


def python(script, folder, *wrapper):
    command = [*wrapper, sys.executable, "-c", PRELUDE + textwrap.dedent(script), folder]
    return subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True)


def read_only(folder):
    """A wrapper under which not even root can write there."""
    if problem := sandbox_problem("bubblewrap"):
        lacking(problem)
    return "bwrap", "--dev-bind", "/", "/", "--ro-bind", folder, folder


def modes(*paths):
    return [path.stat().st_mode & 0o777 for path in paths]


@pytest.fixture
def first_format(tmp_path):
    folder = tmp_path / "cache"
    folder.mkdir()
    with closing(sqlite3.connect(folder / "cache.sqlite")) as database:
        database.execute("PRAGMA journal_mode = WAL")
        database.execute("PRAGMA secure_delete = OFF")
        database.execute("CREATE TABLE kept (key TEXT PRIMARY KEY, used INT, checksum INT, value BLOB)")
        database.executemany("INSERT INTO kept VALUES (?, 0, 0, ?)", [(n, SECRET * 50) for n in range(200)])
        database.execute("DELETE FROM kept WHERE rowid > 100")
        database.commit()
    return folder


def test_a_deleted_key_is_a_miss_for_good(tmp_path):
    with closing(Cache(tmp_path)) as cache:
        cache.put_many({"a": b"1", "b": b"2"})
        cache.delete_key("a")
        cache.delete_key("never there")
    with closing(Cache(tmp_path)) as cache:
        assert cache.get_many(["a", "b"]) == {"b": b"2"}


def test_a_cache_in_the_first_format_leaves_no_byte_behind(first_format):
    with closing(Cache(first_format)) as cache:
        assert cache.size().entries == 0
        assert not any(SECRET in file.read_bytes() for file in first_format.iterdir())


@pytest.mark.parametrize("is_new", [True, False])
def test_processes_that_open_it_at_once_drop_nothing_of_each_other(first_format, is_new):
    folder = first_format / "new" if is_new else first_format
    script = """
        print(flush=True), sys.stdin.read()
        cache = Cache(folder, warn=print)
        cache.put(str(os.getpid()), b"1")
        cache.close()
    """
    processes = [python(script, folder) for _ in range(6)]
    for process in processes:
        process.stdout.readline()
    for process in processes:
        process.stdin.close()
    assert [(process.stdout.read(), process.wait()) for process in processes] == [("", 0)] * 6
    with closing(Cache(folder)) as cache:
        assert cache.size().entries == 6


def test_a_new_folder_and_its_files_are_private(tmp_path):
    folder = tmp_path / "new" / "cache"
    with closing(Cache(folder)) as cache:
        cache.put("a", b"1")
        assert modes(folder, *folder.iterdir()) == [0o700, 0o600, 0o600, 0o600]


def test_our_own_folders_are_narrowed(kb):
    assert kb.cli("cache").code == 0
    state = kb.path("/.git/selfrelease")
    paths = [state, state / "cache", state / "cache/cache.sqlite"]
    for path in paths:
        path.chmod(0o755 if path.is_dir() else 0o644)
    assert kb.cli("cache").code == 0
    assert modes(*paths) == [0o700, 0o700, 0o600]


def test_a_folder_that_the_user_named_keeps_its_mode(kb, first_format, monkeypatch):
    paths = [first_format, first_format / "theirs.txt", first_format / "cache.sqlite"]
    paths[1].touch()
    for path in paths:
        path.chmod(0o755 if path.is_dir() else 0o644)
    monkeypatch.setenv("SELFRELEASE_CACHE", str(first_format))
    assert kb.cli("cache").code == 0
    assert modes(*paths) == [0o755, 0o644, 0o600]


def test_a_folder_that_cannot_be_made_gets_a_stand_in_on_disk(tmp_path):
    (tmp_path / "file").touch()
    warnings, before = [], set(os.listdir("/proc/self/fd"))
    with closing(Cache(tmp_path / "file/cache", warn=warnings.append)) as cache:
        cache.put_many({str(n): bytes(2**20) for n in range(40)})
        assert cache.get("0") == bytes(2**20)
        opened = [f"/proc/self/fd/{number}" for number in range(3, len(before) + 10)]
        files = [os.stat(path) for path in opened if os.path.exists(path)]
        assert any(file.st_nlink == 0 and file.st_size > 2**22 for file in files)
    assert ["SELFRELEASE_CACHE" in warning for warning in warnings] == [True]


@pytest.mark.parametrize("state", ["sound", "damaged", "absent"])
def test_a_read_only_cache_gets_a_stand_in(tmp_path, state):
    folder = tmp_path / "cache"
    Cache(folder).close()
    if state == "damaged":
        (folder / "cache.sqlite").write_bytes(b"garbage" * 1000)
    if state == "absent":
        Cache.clear(folder)
    script = "cache = Cache(folder, warn=print); cache.put('a', b'1'); print(cache.get('a')); cache.close()"
    warning, value = python(script, folder, *read_only(folder)).communicate()[0].splitlines()
    assert ("read-only" in warning.lower(), value) == (True, "b'1'")


def test_a_read_only_cache_cannot_be_cleared_and_says_what_else_to_do(kb):
    kb.cli("cache")
    command = [*read_only(kb.folder), sys.executable, "-m", "selfrelease", "-C", kb.folder, "cache"]
    shown, cleared = (subprocess.run([*command, *flags], capture_output=True) for flags in ([], ["--clear"]))
    assert (shown.returncode, shown.stderr.count(b"warning: ")) == (0, 1)
    assert (cleared.returncode, b"SELFRELEASE_CACHE" in cleared.stderr) == (2, True)


def test_a_disk_that_fills_midway_keeps_what_the_command_has_paid_for(tmp_path):
    script = """
        cache = Cache(folder, warn=print)
        cache.put("early", b"1")
        resource.setrlimit(resource.RLIMIT_FSIZE, (2**20, 2**20))
        for key in "ab":
            cache.put(key, bytes(2**21))
        print([len(cache.get(key)) for key in ("early", "a", "b")])
        try:
            cache.put_many({str(n): bytes(2**20) for n in range(40)})
        except Exception as error:
            print(error)
        cache.close()
    """
    warning, sizes, complaint = python(script, tmp_path).communicate()[0].splitlines()
    assert ("cannot be written" in warning, sizes) == (True, str([1, 2**21, 2**21]))
    assert ("another disk" in complaint, "--clear" in complaint) == (True, False)
