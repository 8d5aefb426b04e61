"""On small draws of each of the survey's jobs, our answer is that of the obvious code."""

import pytest

from survey import fits
from survey.running import JOBS, TOLERANCE, Case


@pytest.mark.parametrize("job", dict.fromkeys(JOBS), ids=lambda job: job.__name__)
def test_the_answers_agree(job, tmp_path):
    if job is fits.two_effects:
        pytest.importorskip("fereg")
    for number in range(6):
        case = Case.drawn(0, number, tmp_path, [job], scale=0.01)
        assert case.disagreement() <= TOLERANCE, case.label


def test_a_wrong_answer_shows():
    assert Case("", lambda: ([1.0], [2.0]), lambda: ([1.0], [2.1])).disagreement() > TOLERANCE
    assert not Case("", lambda: float("nan"), lambda: 1.0).disagreement() <= TOLERANCE
