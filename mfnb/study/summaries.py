"""Small tables that sum a study up."""

from __future__ import annotations

from collections import Counter
from itertools import combinations

import numpy as np
import pandas as pd

from mfnb.beliefs.chain import Chain
from mfnb.study import definitions, jobs, values
from mfnb.study.contents import Contents

_FEWEST_TO_COMPARE = 3  # two points always lie on a line


def status(contents: Contents) -> pd.DataFrame:
    """See `Study.status`."""
    rows = []
    with contents.store.lock:
        states = Counter((job.slot, job.state) for job in jobs.open_jobs(contents))
        for slot, place in definitions.places(contents).items():
            declared = place.item.levels[place.level].cost
            costs = [declared if result.cost is None else result.cost for result in contents.results(slot).values()]
            row = {
                "property": place.item.name,
                "level": place.level,
                "cost": declared,
                "computed": len(costs),
                "pending": states[slot, jobs.PENDING],
                "failed": states[slot, jobs.FAILED],
                "spent": float(sum(costs)),
            }
            rows.append(row)
    return pd.DataFrame(rows, columns=["property", "level", "cost", "computed", "pending", "failed", "spent"])


def flagged(contents: Contents) -> pd.DataFrame:
    """See `Study.flagged`."""
    rows = []
    for place in definitions.places(contents).values():
        level = values.level_values(contents, place)
        for at, reason in level.held.items():
            rows.append((level.results[at].id, place.item.name, place.level, level.values[at], reason))
    return pd.DataFrame(rows, columns=["id", "property", "level", "value", "reason"])


def compare_levels(chain: Chain) -> pd.DataFrame:
    """See `Study.compare_levels`. Each composition has its own offset."""
    from scipy.stats import kendalltau

    table = pd.DataFrame({level: pd.Series(data.values, data.rows) for level, data in chain.data.items()})
    rows = []
    for lower, upper in combinations(table.columns, 2):
        both = table[[lower, upper]].dropna()
        centred = both - both.groupby(chain.groups[both.index]).transform("mean")
        x, y = centred.to_numpy().T
        if len(x) >= _FEWEST_TO_COMPARE and np.ptp(x) and np.ptp(y):
            errors = np.abs(y - x)
            r2 = np.corrcoef(x, y)[0, 1] ** 2
            rows.append((lower, upper, len(x), errors.mean(), errors.max(), r2, kendalltau(x, y).statistic))
    return pd.DataFrame(rows, columns=["lower", "upper", "count", "mae", "largest", "r2", "kendall"])
