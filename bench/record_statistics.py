"""Records what NumPy, SciPy, pandas and statsmodels make of some rows, for the tests of the statistics.

Usage: record_statistics.py

The references are given `a` without its offset of 1e9, which is exact, since they would lose digits to it.
"""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import statsmodels.api as sm
from scipy import stats
from statsmodels.stats.weightstats import DescrStatsW

FIXTURE = Path(__file__).parents[1] / "crates/stats/tests/stats/recorded.json"
OFFSET, ROWS, PENALTY = 1e9, 80, 25.0


def main() -> None:
    rng = np.random.default_rng(21)
    a, b, noise = np.round(rng.standard_normal((3, ROWS)) * 1024) / 1024
    c = np.round(1000 * (b + rng.standard_normal(ROWS)))
    y = np.round(2 * a - 3 * b + 0.001 * c + noise, 3)
    weight, time = np.round(rng.uniform(0.1, 4, ROWS), 2), rng.permutation(ROWS) / 2
    columns = np.column_stack([a, b, c])

    counted = DescrStatsW(a, weight, ddof=1)
    moving = pd.Series(a).ewm(alpha=0.1)
    decay = 0.5 ** ((time.max() - time) / 7)
    fit = sm.OLS(y, sm.add_constant(columns)).fit()
    origin = np.array([1, -OFFSET, 0, 0])
    ridge = sm.OLS(y, sm.add_constant(columns)).fit_regularized(alpha=np.array([0, 1, 1, 1]) * PENALTY / ROWS, L1_wt=0)
    edges = np.arange(np.floor(2 * b.min()), np.floor(2 * b.max()) + 2) / 2
    assert 6 < len(edges) - 1 <= 12

    expected = {
        "rows": np.column_stack([y, a + OFFSET, b, c, weight, time]),
        "weighted_moments": [counted.mean + OFFSET, counted.var, np.cov(a, aweights=weight), DescrStatsW(a, weight).var],
        "weighted_quantiles": np.quantile(b, [0, 0.1, 0.5, 0.77, 1], weights=weight, method="inverted_cdf"),
        "exponential": [moving.mean().iloc[-1] + OFFSET, moving.var().iloc[-1]],
        "decaying": [np.average(a, weights=decay) + OFFSET, np.cov(a, aweights=decay)],
        "covariances": np.cov([y, a, b, c]).ravel(),
        "correlations": np.corrcoef([y, a, b, c]).ravel(),
        "regression": [
            origin @ fit.params,
            *fit.params[1:],
            fit.rsquared,
            np.sqrt(origin @ fit.cov_params() @ origin),
            *fit.bse[1:],
        ],
        "ridge": [origin @ ridge.params, *ridge.params[1:], 1 - np.sum((y - ridge.fittedvalues) ** 2) / fit.centered_tss],
        "geometric_mean": [stats.gmean(weight)],
        "mad": [stats.median_abs_deviation(b)],
        "histogram": [*edges, *np.histogram(b, edges)[0]],
    }
    lines = (f'"{name}": {json.dumps(np.array(values, dtype=float).tolist())}' for name, values in expected.items())
    FIXTURE.write_text("{\n" + ",\n".join(lines) + "\n}\n")


if __name__ == "__main__":
    main()
