"""One batch of ten Thompson draws, two objectives, 30,000 x 28, beside BoTorch's pathwise sampler."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
import torch
from botorch.models import SingleTaskGP
from botorch.sampling.pathwise import draw_matheron_paths
from gpytorch.kernels import MaternKernel, ScaleKernel

from benchmarks.common import Row, ratio, row, seconds
from mfnb.core.autoregressive import Posterior, Values, fit_level
from mfnb.core.hyperparameters import Recipe
from mfnb.core.kernels import LogNormal, Term
from mfnb.core.ranks import thompson_picks

POOL, FEATURES, VALUES, BATCH, LENGTH, NOISE = 30_000, 28, 100, 10, 6.0, 0.01


def variance_error(draws: np.ndarray, exact: np.ndarray) -> float:
    """The root-mean-square relative error of the variances of draws (crystals, draws), less that of sampling."""
    return float(np.sqrt(max(np.mean((draws.var(axis=1) / exact - 1) ** 2) - 2 / draws.shape[1], 0)))


def run(data: Path, quick: bool = False) -> Iterator[Row]:
    """Both get the same kernel, already fitted. BoTorch runs with its defaults, in each precision."""
    rng = np.random.default_rng(0)
    torch.manual_seed(0)
    x, trained = rng.normal(size=(POOL, FEATURES)), np.arange(VALUES)
    objectives = [np.sin(x[:VALUES] @ rng.normal(size=FEATURES) / 5) for _ in range(2)]
    term = Term("x", x, "matern", LogNormal(1), LogNormal(LENGTH), per_feature=True)
    recipe = Recipe((term,), LogNormal(NOISE), 1, LogNormal(1), 1e12, 1e9, 1e9, standardise=False)
    rest = np.arange(VALUES, POOL)

    def levels() -> list[Posterior]:
        return [fit_level(recipe, Values(POOL, trained, y, np.zeros(VALUES))) for y in objectives]

    def own() -> np.ndarray:
        draws = sum(
            level.mean[rest, None].astype(np.float32) + level.deviations(rest, BATCH, rng) for level in levels()
        )
        return thompson_picks(draws)

    def peer_model(y: np.ndarray, dtype: torch.dtype) -> SingleTaskGP:
        kernel = ScaleKernel(MaternKernel(1.5, ard_num_dims=FEATURES))
        inputs, outputs = torch.tensor(x[:VALUES], dtype=dtype), torch.tensor(y[:, None], dtype=dtype)
        model = SingleTaskGP(
            inputs, outputs, torch.full_like(outputs, NOISE), covar_module=kernel, outcome_transform=None
        )
        kernel.outputscale, kernel.base_kernel.lengthscale = 1.0, LENGTH
        return model.eval()

    own_time = seconds(own)
    with torch.no_grad():
        for dtype, name in (
            (torch.float64, "double precision, which it recommends"),
            (torch.float32, "single precision"),
        ):
            models, pool = [peer_model(y, dtype) for y in objectives], torch.tensor(x[VALUES:], dtype=dtype)
            peer_time = seconds(
                lambda models=models, pool=pool: sum(
                    draw_matheron_paths(model, torch.Size([BATCH]))(pool) for model in models
                ).argmin(dim=1),
                2,
            )
            yield ratio(f"Over BoTorch in {name}", peer_time, own_time, "must 10, aim 20")

        level, sample, model = levels()[0], rest[:2000], peer_model(objectives[0], torch.float64)
        exact = level.variance[sample]
        own_error = np.mean([variance_error(level.deviations(sample, 4000, rng), exact) for _ in range(8)])
        paths = (draw_matheron_paths(model, torch.Size([4000]))(torch.tensor(x[sample])).numpy().T for _ in range(8))
        peer_error = np.mean([variance_error(draws, exact - NOISE) for draws in paths])
    yield row("Error of the draws' variances: mfnb, BoTorch", f"{own_error:.1%}, {peer_error:.1%}", "no worse")
