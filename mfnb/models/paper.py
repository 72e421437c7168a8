"""The published kernel and priors of Egorova et al."""

from mfnb.core.arrays import Floats
from mfnb.core.hyperparameters import Recipe
from mfnb.core.kernels import LogNormal, Term
from mfnb.descriptors.descriptor import Geometries
from mfnb.descriptors.symmetry_functions import SymmetryFunctions
from mfnb.models.model import Features, FeatureTable, Model, Situation, radius

_NUGGET = 1e-5
_LENGTH_STARTS = (0.25, 1.0, 4.0, 16.0)  # the likelihood is flat far from its peak, so several starts are tried
_UNBOUNDED = float("inf")


def _symmetry_functions(geometries: Geometries) -> FeatureTable:
    functions = SymmetryFunctions()
    key = functions.key("published", geometries.landscape)
    if (by_atom := functions.per_molecule(geometries.landscape)) is not None:
        return FeatureTable(by_atom, key, "structures")
    note = "The crystals do not all have Z' = 1 and one atom order, so equivalent atoms are averaged."
    return FeatureTable(functions.per_crystal(geometries.landscape), key, "structures", notes=(note,))


def _table_terms(features: Floats) -> tuple[Term, ...]:
    length = LogNormal(median=radius(features), spread=_UNBOUNDED)
    return (Term("distance", features, "gaussian", weight=LogNormal(1.0), length=length),)


def _recipe(features: Features, _situation: Situation) -> Recipe:
    return Recipe(
        terms=features.terms,
        noise=LogNormal(_NUGGET if features.terms else 1.0),
        slope=0.5,
        slope_variance=LogNormal(1.0),
        intercept_precision=1.0,
        alpha=1.0,
        gamma=1.0,
        standardise=False,
        length_starts=_LENGTH_STARTS,
    )


MODEL = Model(
    name="paper",
    version=1,
    description="the autoregressive Gaussian process of Egorova et al. (J. Phys. Chem. A 124, 8065, 2020), with its "
    "published kernel and priors",
    table_terms=_table_terms,
    recipe=_recipe,
    replacements={"chemistry": _symmetry_functions},
    default_descriptor="chemistry",
    design_method="maximin",
)
