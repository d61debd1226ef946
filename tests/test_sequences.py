import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from ddpg import sequences
from ddpg.errors import InputError

sizes = st.integers(1, 4)


def numbered(*shape):
    return torch.arange(torch.Size(shape).numel()).reshape(shape)


@given(sizes, sizes, sizes, st.lists(sizes, max_size=2))
def test_reshapes_keep_each_entry_and_go_back(T, B, N, rest):
    x = sequences.switch_two_leading_dims(numbered(B, T, N, *rest))
    assert torch.equal(sequences.switch_two_leading_dims(x), numbered(B, T, N, *rest))
    merged = sequences.merge_batch_and_agent_dim_of_time_major_sequence(x)
    flat = sequences.merge_time_batch_and_agent_dim(x)
    assert torch.equal(merged[T - 1, (B - 1) * N], x[T - 1, B - 1, 0])
    assert torch.equal(flat[(T - 1) * B * N + N - 1], x[T - 1, 0, N - 1])
    assert torch.equal(sequences.expand_batch_and_agent_dim_of_time_major_sequence(merged, B, N), x)
    assert torch.equal(sequences.expand_time_batch_and_agent_dim_of_time_major_sequence(flat, T, B, N), x)
    with pytest.raises(InputError, match="product"):
        sequences.expand_batch_and_agent_dim_of_time_major_sequence(merged, B + 1, N)


@given(sizes, st.lists(sizes, min_size=1, max_size=3))
def test_ids_for_vectors_and_images(N, shape):
    observations = numbered(2, 3, N, *shape).to(torch.uint8)
    marked = sequences.batch_concat_agent_id_to_obs(observations)
    assert marked.dtype == torch.float32
    for agent in range(N):
        one = sequences.concat_agent_id_to_obs(observations[1, 2, agent], agent, N)
        assert torch.equal(one, marked[1, 2, agent])
        width = N if len(shape) == 1 else 1
        mark = torch.eye(N)[agent] if len(shape) == 1 else torch.full((*shape[:2], 1), (agent + 0.5) / N)
        assert torch.equal(one[..., :width], mark)
        assert one[..., width:].flatten().tolist() == observations[1, 2, agent].flatten().tolist()


class RunningSum:
    def __init__(self, paired):
        self.paired = paired

    def initial_state(self, batch):
        return (torch.ones(batch, 1), torch.zeros(batch, 1, 1)) if self.paired else torch.ones(batch, 1)

    def __call__(self, x, state):
        total = x + (state[0] + state[1][:, 0] if self.paired else state)
        return total, (total / 2, total[:, None] / 2) if self.paired else total


@given(st.lists(st.lists(st.booleans(), min_size=3, max_size=3), min_size=1, max_size=6), st.booleans())
def test_unrolling_equals_a_plain_loop(resets, paired):
    inputs = numbered(len(resets), 3, 1).float()
    outputs = sequences.unroll_rnn(RunningSum(paired), inputs, torch.tensor(resets).float())
    for b in range(3):
        total = 1
        for t, reset in enumerate(resets):
            total += inputs[t, b].item()
            assert outputs[t, b].item() == total
            total = 1 if reset[b] else total


def test_gather():
    values = numbered(2, 3)
    assert sequences.gather(values, torch.tensor([2, 0])).tolist() == [2, 3]
    assert sequences.gather(values, torch.tensor([1, 0, 1]), axis=0, keepdims=True).tolist() == [[3, 1, 5]]


def test_batched_agents():
    def each(*rest):
        return {"b": torch.ones(2, 3, *rest, dtype=torch.bool), "a": torch.zeros(2, 3, *rest, dtype=torch.bool)}

    given = {"observations": each(4), "actions": each(5), "rewards": each(), "terminals": each(), "truncations": each()}
    batch = sequences.batched_agents(["a", "b"], given | {"infos": {"legals": each(6), "state": numbered(2, 3, 7)}})
    assert (batch["observations"].shape, batch["legals"].shape) == ((2, 3, 2, 4), (2, 3, 2, 6))
    assert batch["terminals"][0, 0].tolist() == [0, 1]
    assert {batch[name].dtype for name in ("terminals", "truncations", "state", "mask")} == {torch.float32}
    assert batch["mask"].tolist() == [[1] * 3] * 2
    assert not sequences.batched_agents(["a"], given | {"infos": {"mask": torch.zeros(2, 3)}})["mask"].any()
