import errno
import runpy
from pathlib import Path

import pytest
from numba.core import caching, config

from ddpg.common.jit import announcing_compilation, kernel


def test_a_kernel_runs_where_no_cache_can_be_written_and_says_that_it_compiles(monkeypatch, caplog):
    def refuse(self):
        raise PermissionError

    monkeypatch.setattr(caching._CacheLocator, "ensure_cache_path", refuse)

    def double(x):
        return 2 * x

    with announcing_compilation():
        assert kernel(double)(21) == 42
    assert caplog.text.count("Compiling") == 1


@pytest.fixture
def fresh_start(monkeypatch):
    """Runs a module's kernel as a new process would. Returns its result, and whether it was compiled."""
    monkeypatch.setattr(config, "CACHE_DIR", str(Path("cache").absolute()))
    Path("loops.py").write_text("def double(x):\n    return 2 * x\n")

    def start():
        double = kernel(runpy.run_path(str(Path("loops.py").absolute()), run_name=__name__)["double"])
        return double(21), bool(double.stats.cache_misses)

    return start


def cached(suffix="nb?"):
    return list(Path("cache").rglob(f"*.{suffix}"))


@pytest.mark.parametrize("suffix", ["nbi", "nbc"])
def test_a_damaged_cache_file_is_compiled_again_and_replaced(fresh_start, suffix):
    assert fresh_start() == (42, True)
    for damage in (lambda data: b"", lambda data: data[: len(data) // 2], lambda data: bytes(len(data))):
        (file,) = cached(suffix)
        file.write_bytes(damage(file.read_bytes()))
        assert [fresh_start(), fresh_start()] == [(42, True), (42, False)]


def test_the_cache_keeps_only_the_newest_version(fresh_start):
    fresh_start()
    Path("loops.py").write_text("\ndef double(x):\n    return 3 * x\n")
    assert [fresh_start(), fresh_start()] == [(63, True), (63, False)]
    assert len(cached()) == 2


def test_a_full_disk_only_costs_the_cache(fresh_start, monkeypatch):
    def refuse(*_):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(caching.IndexDataCacheFile, "_open_for_write", refuse)
    assert fresh_start() == (42, True)
