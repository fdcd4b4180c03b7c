"""Fitting and predicting on a Dask cluster. It needs the extra `dask`."""

from weald.dask.fitting import fit
from weald.dask.predicting import predict, predict_proba

__all__ = ["fit", "predict", "predict_proba"]
