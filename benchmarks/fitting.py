"""A two-level fit (210 and 21 values) with 400 predictions, beside Emukit and SMT, on oxalic acid."""

from collections.abc import Iterator
from functools import partial
from pathlib import Path

import GPy
import numpy as np
import pandas as pd
from emukit.multi_fidelity.convert_lists_to_array import convert_x_list_to_array, convert_xy_lists_to_arrays
from emukit.multi_fidelity.kernels import LinearMultiFidelityKernel
from emukit.multi_fidelity.models import GPyLinearMultiFidelityModel
from smt.applications.mfk import MFK

import mfnb
from benchmarks import datasets
from benchmarks.common import Row, ratio, row, seconds
from mfnb.descriptors import symmetry_functions
from mfnb.descriptors.descriptor import Geometries

LOW, HIGH, NEW = 210, 21, 400


def emukit(x: np.ndarray, low: np.ndarray, high: np.ndarray) -> np.ndarray:
    """One start, isotropic squared-exponential kernels and a fixed nugget, as in the paper."""
    values = [((y - y.mean()) / low.std())[:, None] for y in (low, high)]
    inputs, outputs = convert_xy_lists_to_arrays([x[:LOW], x[:HIGH]], values)
    kernel = LinearMultiFidelityKernel([GPy.kern.RBF(x.shape[1]) for _ in range(2)])
    model = GPyLinearMultiFidelityModel(inputs, outputs, kernel, 2)
    model.mixed_noise.Gaussian_noise.fix(1e-5)
    model.mixed_noise.Gaussian_noise_1.fix(1e-5)
    model.optimize()
    new = convert_x_list_to_array([x[:1], x[LOW:]])[1:]
    mean, _ = model.predict(new, Y_metadata={"output_index": new[:, -1:].astype(int)})
    return mean[:, 0] * low.std() + high.mean()


def smt(x: np.ndarray, low: np.ndarray, high: np.ndarray) -> np.ndarray:
    """Recursive co-kriging from one start."""
    model = MFK(theta0=[0.1] * x.shape[1], n_start=1, print_global=False)
    model.set_training_values(x[:LOW], low, name=0)
    model.set_training_values(x[:HIGH], high)
    model.train()
    model.predict_variances(x[LOW:])
    return model.predict_values(x[LOW:])[:, 0]


def own(x: np.ndarray, low: np.ndarray, high: np.ndarray, model: str) -> tuple[float, np.ndarray]:
    """The time of `Study.predict` on a fresh study, and its means."""
    pool = mfnb.Landscape(pd.DataFrame(x).rename(columns=str))
    item = mfnb.Property("energy", levels={"low": 1, "high": 100}, descriptor=list(pool.table), model=model)
    studies = [mfnb.Study.create(None, pool, [item]) for _ in range(8)]
    for study in studies:
        study.record("energy", "low", pd.Series(low))
        study.record("energy", "high", pd.Series(high))
    time_taken = seconds(lambda: studies.pop().predict("energy").table, len(studies))
    return time_taken, study.predict("energy").table["mean"].to_numpy()[LOW:]


def run(data: Path, quick: bool = False) -> Iterator[Row]:
    """All get the same principal components of the symmetry functions: 30, or 10 for SMT, which is slow with more."""
    replay = datasets.oxalic_acid(data)
    ids = replay.pool[np.random.default_rng(0).permutation(len(replay.pool))[: LOW + NEW]]
    components = symmetry_functions.DESCRIPTOR.table(Geometries(replay.landscape.select(ids))).astype(float)
    low, high = (replay.values["energy", level][ids].to_numpy() for level in ("low", "high"))
    for name, peer, count in (("Emukit", emukit, 30), ("SMT", smt, 10)):
        case = components[:, :count] / components[:, 0].std(), low[:LOW], high[:HIGH]
        means, peer_time = {name: peer(*case)}, seconds(partial(peer, *case), 1 if quick else 2)
        for model in ("paper", "default"):
            own_time, means[model] = own(*case, model)
            yield ratio(
                f"`{model}` model, {count} components, over {name}",
                peer_time,
                own_time,
                "must 10, aim 20",
            )
        yield row(
            "MAE of those predictions (kJ/mol)",
            ", ".join(f"{who} {np.abs(mean - high[LOW:]).mean():.1f}" for who, mean in means.items()),
        )
