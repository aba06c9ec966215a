from lrmt import api
from lrmt.jobs.steps.registry import PLOT
from testbed import toy
from testbed.disturbed import Outcome, run_curriculum

pytest_plugins = ["tests.queues"]


def test_a_run_whose_corpus_cache_and_home_are_taken_away_ends_as_an_undisturbed_one(
    tmp_path, toy_model, inline_steps, step_kinds
):
    (tmp_path / "synthetic").mkdir()
    synthetic = toy.write_csv(tmp_path / "synthetic/train.csv", toy.pairs(400, seed=2000))
    human = toy.write_csv(tmp_path / "human.csv", toy.pairs(150, seed=3000), ("text", "label"))
    overrides = [f"corpora.{name}.holdout={{dev: 10, test: 10}}" for name in ("synthetic", "human")]
    overrides += ["phases.synthetic.steps=30", "phases.synthetic.learning_rate=5e-3"]
    overrides += ["phases.human.epochs=2", "phases.human.learning_rate=2e-3"]

    # The undisturbed run reads the same files from disk, in this process. Only the disturbed one draws its plots.
    step_kinds.remove(PLOT)
    on_disk = [f"model.base={toy_model}", f"corpora.synthetic.from={synthetic}", f"corpora.human.from={human}"]
    run = api.submit("twi-curriculum", [*overrides, *on_disk])["run"]
    calm = Outcome.of(api.show(run)["checkpoints"], api.results([run]))
    assert {phase for phase, step in calm.weights if step} == {"synthetic", "human"}

    inputs = (toy_model, synthetic.parent, human, overrides)
    disturbed, shard_requests = run_curriculum(tmp_path / "disturbed", *inputs, disturb=True)
    assert disturbed == calm
    assert shard_requests == 2
