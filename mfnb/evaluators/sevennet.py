"""The machine-learned potential SevenNet-0 with D3 dispersion. Its weights come with the `sevenn` package."""

from __future__ import annotations

import threading
import warnings
from collections.abc import Callable
from functools import cache, partial
from importlib.util import find_spec
from typing import TYPE_CHECKING, Any

import numpy as np

from mfnb.core.arrays import Floats
from mfnb.errors import InputError
from mfnb.evaluators.calculators import CalculatorEnergy, best_device
from mfnb.evaluators.named import Named
from mfnb.evaluators.relaxation import Relaxation
from mfnb.evaluators.vibrations import Vibrations

if TYPE_CHECKING:
    from ase import Atoms

_MODEL = "7net-0"
_READOUT = "reduce_input_to_hidden"  # the layer that starts to turn an atom's last features into its energy
_OWN_BLOCKS = (1, 6, 7, 8)  # H, C, N and O have a block of features each, and the other elements share one
_features_lock = threading.Lock()


def _require_packages() -> None:
    if missing := [name for name in ("torch", "sevenn", "dftd3") if find_spec(name) is None]:
        raise InputError(f'SevenNet needs {" and ".join(missing)}. In mfnb\'s folder, run: pip install ".[potentials]"')


def _network(device: str) -> Any:
    from sevenn.calculator import SevenNetCalculator

    class Network(SevenNetCalculator):
        def output_to_results(self, output: Any) -> dict[str, Any]:
            """In single precision, the sum over a large cell would round to 0.05 kJ/mol."""
            results: dict[str, Any] = super().output_to_results(output)
            energy = float(results["energies"].sum(dtype=float))
            return results | {"energy": energy, "free_energy": energy}

    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # of accelerators that only some GPUs have
        return Network(_MODEL, device=device)


def sevennet_d3(device: str = "cpu") -> Any:
    """An ASE calculator of SevenNet-0 on a PyTorch `device`, plus the two-body D3(BJ) dispersion of PBE."""
    from ase.calculators.mixing import SumCalculator
    from dftd3.ase import DFTD3

    dispersion = DFTD3(damping="d3bj", params_tweaks={"method": "pbe", "atm": False})
    return SumCalculator([_network(device), dispersion])


@cache
def _feature_network() -> Any:
    _require_packages()
    return _network(best_device())


def sevennet_features(atoms: Atoms) -> Floats:
    """SevenNet's latent features of a crystal, for use as a property's `descriptor`.

    Args:
        atoms: The crystal, in any cell.

    Returns:
        (640,) the last layer's 128 features, summed over H, C, N, O and the other elements in turn, and divided by
        the number of atoms. The network's energy per atom is a linear function of them.
    """
    seen = []
    with _features_lock:
        network = _feature_network()
        readout = getattr(network.model, _READOUT)
        with readout.register_forward_pre_hook(lambda _, inputs: seen.append(inputs[0][readout.key_input])):
            network.set_atoms(atoms)  # refuses elements that the network does not know
            network.calculate(atoms)
    per_atom = seen[0].detach().cpu().numpy().astype(float)
    blocks = [atoms.numbers == number for number in _OWN_BLOCKS]
    blocks.append(~np.isin(atoms.numbers, _OWN_BLOCKS))
    return np.concatenate([per_atom[members].sum(axis=0) for members in blocks]) / len(atoms)


def _make(evaluator: Callable[..., Any], name: str) -> Any:
    _require_packages()
    return evaluator(sevennet_d3, name=name)


_EVALUATORS = {"sevennet": CalculatorEnergy, "sevennet-relax": Relaxation, "sevennet-vibrations": Vibrations}
NAMED = [Named(name, partial(_make, evaluator, name)) for name, evaluator in _EVALUATORS.items()]
