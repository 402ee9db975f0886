"""Platt scaling: a logistic regression from a text's logit to the probability that it holds machine writing."""

import numpy as np
from scipy.optimize import minimize
from scipy.special import expit


def fit_platt(logits: np.ndarray, machine: np.ndarray) -> tuple[float, float]:
    """Slope and intercept. Smoothed labels keep them finite on separable data; a positive slope keeps the ranking."""
    if machine.all() or not machine.any():
        return 1.0, 0.0
    labels = np.where(machine, (machine.sum() + 1) / (machine.sum() + 2), 1 / ((~machine).sum() + 2))
    centre, spread = logits.mean(), max(logits.std(), 0.1)
    inputs = np.stack([(logits - centre) / spread, np.ones_like(logits)], axis=1)

    def loss(weights: np.ndarray) -> tuple[float, np.ndarray]:
        scaled = inputs @ weights
        return (np.logaddexp(0, scaled) - labels * scaled).sum(), (expit(scaled) - labels) @ inputs

    slope, intercept = minimize(loss, [1.0, 0.0], jac=True, bounds=[(0.01, None), (None, None)], tol=1e-12).x
    return float(slope / spread), float(intercept - slope * centre / spread)
