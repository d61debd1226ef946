import pytest

from ddpg.cli.progress import Pace


def test_a_quick_warm_up_does_not_shorten_the_time_left():
    pace = Pace()
    assert pace.seconds_left(0, 0) is None
    pace.seconds_left(0.1, 0.2)
    left = [pace.seconds_left(0.1 + second, 0.2 + second / 100) for second in range(1, 11)]
    assert left[-1] == pytest.approx(70)


def test_what_was_done_before_a_resume_does_not_count():
    pace = Pace()
    pace.seconds_left(1000, 0.5)
    assert pace.seconds_left(1010, 0.6) == pytest.approx(40)
