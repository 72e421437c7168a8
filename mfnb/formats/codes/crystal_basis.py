"""Published Gaussian basis sets in CRYSTAL's input syntax."""

from collections.abc import Iterable

from ase.data import atomic_numbers

SHELL_TYPES = (0, 2, 3, 4, 5)  # CRYSTAL's codes for s, p, d, f and g
FILLING_ORDER = (0, 0, 1, 0, 1, 0, 2, 1)  # angular momenta from 1s to 4p


def basis_set(name: str, elements: Iterable[str]) -> str:
    """An all-electron basis from the Basis Set Exchange, with the neutral atoms' occupations, ending in `99 0`."""
    try:
        from basis_set_exchange import get_basis
    except ImportError:
        raise ValueError("basis_set() needs the package basis-set-exchange; install it, or paste a basis in") from None

    lines = []
    for symbol in elements:
        z = atomic_numbers[symbol]
        basis = get_basis(name, elements=[z], uncontract_general=True, uncontract_spdf=True)["elements"][str(z)]
        if z > 36 or "ecp_potentials" in basis:
            raise ValueError(f"basis_set() covers all-electron bases up to Kr; paste one in for {symbol}")
        occupations = _occupations(z)
        lines.append(f"{z} {len(basis['electron_shells'])}")
        for shell in basis["electron_shells"]:  # tightest first, so the electrons fill them in order
            (momentum,), (coefficients,) = shell["angular_momentum"], shell["coefficients"]
            electrons = occupations[momentum].pop(0) if occupations[momentum] else 0
            lines.append(f"0 {SHELL_TYPES[momentum]} {len(coefficients)} {electrons}.0 1.0")
            lines += [f"  {exponent} {c}" for exponent, c in zip(shell["exponents"], coefficients, strict=True)]
    return "\n".join([*lines, "99 0"])


def _occupations(electrons: int) -> list[list[int]]:
    """For each angular momentum, the electrons in its successive shells."""
    shells: list[list[int]] = [[] for _ in SHELL_TYPES]
    for momentum in FILLING_ORDER:
        shells[momentum].append(min(electrons, 4 * momentum + 2))
        electrons -= shells[momentum][-1]
    return shells
