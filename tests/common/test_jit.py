from numba.core import caching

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
