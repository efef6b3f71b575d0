"""One reader of labelled pictures, for teaching, evaluation and training."""

from asd_edge.datasets.model import Dataset, Sample
from asd_edge.datasets.reading import SCORING, TRAINING, read_dataset
from asd_edge.datasets.shots import sample_shots

__all__ = ["SCORING", "TRAINING", "Dataset", "Sample", "read_dataset", "sample_shots"]
