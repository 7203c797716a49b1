from itertools import product

import pytest

from reflexi.agent.models.trajectory import BUG, NO_BUG
from reflexi.train import rewards

VECTORS = {"01": 3.75, "11": 2.5125, "00": 0.75, "10": -0.25, "011": 3.1194, "001": 3.0249, "101": 2.0249}
VECTORS |= {"111": 2.0125}


def test_the_paper_preset_reproduces_its_vectors():
    assert {key: rewards.paper([*map(int, key)], []).total for key in VECTORS} == pytest.approx(VECTORS, abs=1e-4)
    assert [*map(rewards.cycle_factor, range(5, 10))] == pytest.approx([1, 0.498, 0.315, 0.2, 0.161], abs=1e-3)


@pytest.mark.parametrize("cycles", range(1, 10))
def test_making_an_answer_wrong_never_raises_the_default(cycles):
    """Statuses add up one by one, so the two extremes cover every mixture."""
    for scores, status in product(product((0, 1), repeat=cycles + 1), (BUG, NO_BUG)):
        reward = rewards.default(scores, [status] * cycles).total
        for at in (at for at, score in enumerate(scores) if score):
            assert rewards.default([*scores[:at], 0, *scores[at + 1 :]], [status] * cycles).total < reward


def test_the_default_pays_for_a_true_status_and_not_for_regaining():
    assert rewards.default([0, 1], [BUG]).total > rewards.default([0, 1], [NO_BUG]).total
    assert rewards.default([1, 0, 1], [BUG] * 2).quality == pytest.approx(1 + 0.5 * (-1 + 0) / 2)


def test_the_schedule_falls_and_its_control_has_the_same_mean():
    cosine = [rewards.reflective_share("cosine", 0.5, 0.05, step / 1000) for step in range(1000)]
    assert (cosine[0], cosine[400], cosine[800], cosine[-1]) == pytest.approx((0.5, 0.275, 0.05, 0.05))
    assert rewards.reflective_share("constant", 0.5, 0.05, 0) == pytest.approx(sum(cosine) / 1000, abs=1e-3)
    assert rewards.reflective_share("none", 0.5, 0.05, 0) == 0
