import pytest
import torch

from instruments.models import top_token
from instruments.models.head import Head


def problem(seed, bias):
    """Lopsided channels and a common offset, as real models have, and targets near the top by margins of all sizes."""
    generator = torch.Generator().manual_seed(seed)

    def noise(*shape):
        return torch.randn(*shape, generator=generator)

    weight = noise(5000, 96) * noise(96).exp() * (0.3 * noise(5000, 1)).exp() / 10 + noise(96)
    state = noise(400, 96) * noise(96).exp() + 5 * noise(96)
    state[::50] *= 20
    head = Head(weight, noise(5000) if bias else None, None)
    logits = state.double() @ weight.double().T + (head.bias if bias else 0)
    best = logits.topk(2)
    target = best.indices.gather(1, torch.randint(2, (400, 1), generator=generator))
    useless_rivals = logits.topk(3, largest=False).indices
    clear = best.values[:, 0] - best.values[:, 1] > 1e-3
    return head, state, torch.cat([target, useless_rivals], 1), target[:, 0] == best.indices[:, 0], clear


@pytest.mark.parametrize("eight_bits", [False, True])
@pytest.mark.parametrize("seed", range(6))
def test_hits_are_those_of_the_full_product(seed, eight_bits, monkeypatch):
    if eight_bits and not top_token.integers_are_exact():
        pytest.skip("this CPU has no exact 8-bit product")
    monkeypatch.setattr(top_token, "LEAST_NUMBERS", 0 if eight_bits else 2**40)
    head, state, rivals, expected, clear = problem(seed, bias=seed % 2)
    assert torch.equal(top_token.hits(head, state, rivals)[clear], expected[clear])
    assert (head in top_token._quantised) == eight_bits


@pytest.mark.skipif(not top_token.integers_are_exact(), reason="this CPU has no exact 8-bit product")
@pytest.mark.parametrize("sample", ["typical", "constant", "unlike"])
def test_the_sieve_misses_no_token_that_reaches_the_bar_whatever_its_sample(sample):
    head, state, *_ = problem(0, bias=True)
    samples = {"typical": state, "constant": torch.ones_like(state), "unlike": problem(1, bias=True)[1]}
    logits = state @ (head.weight - head.centre).T + head.bias
    bar = logits.topk(5).values[:, -1]
    covered = torch.zeros_like(logits, dtype=torch.bool)
    for rows, tokens, _ in top_token.QuantisedHead(head, samples[sample]).candidates(head, state, bar):
        covered[rows[:, None], tokens] = True
    assert covered[logits >= bar[:, None]].all()
    assert not covered.all()
