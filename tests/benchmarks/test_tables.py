from benchmarks.learning import Outcome
from benchmarks.peers import Workload, operations_per_step
from benchmarks.race import GOALS, table_row
from ddpg import presets


def outcomes(returns, seconds):
    return [Outcome(0, value, None, 5000, time, time) for value, time in zip(returns, seconds, strict=True)]


def test_a_row_is_met_by_the_median_return_and_the_slowest_seed():
    assert set(GOALS) <= set(presets.names())
    met = table_row("mountaincar", outcomes([-50, 91, 95], [1.25, 20, 60]))
    assert met == "| `mountaincar` | 90 in 60 s | 91 | -50; 91; 95 | 5; 5; 5 | 1.2; 20; 60 | yes |"
    assert table_row("mountaincar", outcomes([89, 89, 99], [1, 1, 1])).endswith("| no |")
    assert table_row("mountaincar", outcomes([95, 95, 95], [1, 1, 61])).endswith("| no |")


def test_a_td3_step_of_wide_networks_costs_eleven_and_a_half_forward_passes():
    wide = Workload("", 1, 1, 100_000, 7, {})
    assert round(operations_per_step(wide) / (2 * 7 * 100_000**2), 2) == 11.5
