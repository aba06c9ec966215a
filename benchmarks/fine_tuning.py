"""Ways of fine-tuning, compared on dev: t5-small learns to write Twi, which it has never met."""

from benchmarks.harness import Bench, print_heading, print_row
from benchmarks.runs import run_document

_QUERY_AND_VALUE = {"targets": ["q", "v"]}
_ALL_LINEAR = {"targets": "all-linear"}
# Each has an adapter, a learning rate and a label smoothing.
_WAYS = {
    "LoRA on q and v, 2e-4": (_QUERY_AND_VALUE, 2e-4, 0),
    "LoRA on all layers, 1e-3": (_ALL_LINEAR, 1e-3, 0),
    "LoRA on all layers, 3e-3": (_ALL_LINEAR, 3e-3, 0),
    "LoRA on all layers, 1e-3, smoothing 0.2": (_ALL_LINEAR, 1e-3, 0.2),
    "all weights, 2e-4, smoothing 0.2": ("none", 2e-4, 0.2),
    "all weights, 1e-3": ("none", 1e-3, 0),
    "LoRA on q and v, 1e-3": (_QUERY_AND_VALUE, 1e-3, 0),
}


def compare(bench: Bench) -> None:
    print_heading("Fine-tuning", ["way", "seconds", "dev loss", "dev chrF++"])
    corpus = {"from": str(bench.data / "twi-akuapem/verified_data.csv"), "limit": 5000, "holdout": {"dev": 100}}
    for name in filter(bench.selects, _WAYS):
        adapter, rate, smoothing = _WAYS[name]
        phase = {"steps": bench.scaled(120), "learning_rate": rate, "label_smoothing": smoothing}
        recipe = {
            "languages": {"source": "eng_Latn", "target": "twi_Latn"},
            "model": {"base": "google-t5/t5-small", "adapter": adapter},
            "corpora": {"pairs": corpus},
            "phases": [{"name": "main", "corpus": "pairs"} | phase],
            "training": {"precision": bench.precision},
            "decoding": {"beams": 1, "max_tokens": 48, "length_reward": 0},
        }
        run = run_document(bench, "t5-twi", recipe)
        curves = run["metrics"]["main"]
        last = (curves[name][-1][1] for name in ("dev_loss", "dev_chrf++"))
        print_row(name, run["steps"][1]["facts"]["training_seconds"], *(f"{each:.2f}" for each in last))
