"""Names that are stored with runs, and that every layer reads."""

# The name under which the model without this run's training is scored. No phase may take it.
BASELINE = "baseline"
# Among the scores of a distilled model, this is the name of the model that it learned from.
TEACHER = "teacher"
