"""The training loop, chunked inference, the input encoder and device control for every network."""

from xnn_lib.training.inference import PREDICT_BATCH_ROWS, in_chunks
from xnn_lib.training.trainer import Schedule, Trainer, prediction_loss

__all__ = ["PREDICT_BATCH_ROWS", "Schedule", "Trainer", "in_chunks", "prediction_loss"]
