"""The rules by which benchmarks/ turns rounds into the report's figures."""

import json

import pytest

from cells import ms, with_unit
from losses import in_survey, losses
from results import Results, Seconds
from survey import record


@pytest.fixture
def results_of(tmp_path):
    """Results of (group, label, contender, rounds) entries, with slow first calls."""

    def make(*entries):
        benchmarks = [
            {
                "extra_info": {"group": group, "label": label, "contender": name, "first": 9.0},
                "stats": {"data": rounds},
            }
            for group, label, name, rounds in entries
        ]
        path = tmp_path / "run.json"
        path.write_text(json.dumps({"machine_info": {}, "datetime": "", "benchmarks": benchmarks}))
        return Results(path)

    return make


def test_a_time_gets_its_median_only_if_that_is_far_from_the_best():
    assert ms(Seconds([0.010, 0.012, 0.050])) == "10.0"
    assert ms(Seconds([0.010, 0.013, 0.050])) == "10.0–13.0"
    assert with_unit(Seconds([3e-6], first=0.1)) == "3.0 µs"


def test_turns_are_pooled_and_the_best_variant_counts(results_of):
    turns = [("peer / C", [2.0]), ("peer / F", [3.0, 4.0]), ("peer / F", [1.0])]
    seconds = results_of(*(("models", "a", *turn) for turn in turns)).times["models"]["a"]["peer"]
    assert (seconds, seconds.median) == (1, 3)


def test_a_faster_peer_is_a_loss_and_our_own_fit_of_other_data_is_not(results_of):
    results = results_of(
        ("everyday", "Stream", "linreg_fast", [1.0]),
        ("everyday", "Stream", "linreg_fast, by update", [4.0]),
        ("everyday", "Stream", "NumPy", [2.0]),
        ("a new table", "Fit", "linreg_fast", [6.0]),
        ("a new table", "Fit", "noise of that shape", [1.0]),
        ("a new table", "Fit", "slower", [3.0]),
        ("a new table", "Fit", "faster", [2.0]),
    )
    assert list(losses(results, None))[2].splitlines() == [
        "- Stream, by update: 2.00 × NumPy.",
        "- Fit: 3.00 × faster.",
    ]


def test_the_last_three_surveys_are_pooled_by_cause(tmp_path, monkeypatch):
    monkeypatch.setattr(record, "RUNS", tmp_path / "runs.json")
    for seed in range(4):
        record.keep(seed, [("ridge: a", 0.008 - 0.002 * seed, 0.002), ("lasso: b", 0.002, 0.004)])
    text, table = in_survey(record.runs())
    assert "seeds 1, 2, 3;" in text
    cells = [cell.strip() for cell in table.splitlines()[-1].split("|")]
    assert cells[1:4] == ["Penalties", "2 of 6", "3 ×, in 6 ms"]
