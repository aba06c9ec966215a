from benchmarks.disturbed import run_curriculum
from testbed import toy


def test_a_run_whose_corpus_cache_and_home_are_taken_away_ends_as_an_undisturbed_one(tmp_path, toy_model):
    (tmp_path / "synthetic").mkdir()
    toy.write_csv(tmp_path / "synthetic/train.csv", toy.pairs(400, seed=2000))
    human = toy.write_csv(tmp_path / "human.csv", toy.pairs(300, seed=3000), ("text", "label"))
    overrides = [f"corpora.{name}.holdout={{dev: 10, test: 10}}" for name in ("synthetic", "human")]
    overrides += ["phases.synthetic.steps=30", "phases.synthetic.learning_rate=5e-3", "phases.human.learning_rate=2e-3"]
    calm, disturbed = (
        run_curriculum(tmp_path / name, toy_model, tmp_path / "synthetic", human, overrides, name == "disturbed")
        for name in ("calm", "disturbed")
    )
    assert {phase for phase, step in calm.weights if step} == {"synthetic", "human"}
    assert (disturbed.weights, disturbed.scores) == (calm.weights, calm.scores)
    assert (calm.shard_requests, disturbed.shard_requests) == (1, 2)
