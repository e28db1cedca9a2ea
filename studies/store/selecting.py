"""`select`: each result is read from its curve, at the step where one metric was best."""

from collections.abc import Iterable

import duckdb
import pyarrow as pa

from studies.store.manifest import Manifest

SELECTED = pa.schema({"study": "string", "run_id": "string", "metric": "string", "chosen": "double"}.items())
# A curve without a point at that step gives its last one before. A single point is no curve.
AT_BEST = """
WITH best AS (
    SELECT run_id, first(step ORDER BY value * $sign, step) AS best_step FROM _curves
    JOIN (SELECT DISTINCT run_id, stage, prefix FROM _plan WHERE study = $study) USING (run_id)
    WHERE $metric IN (metric, prefix || metric, stage || '/' || prefix || metric) AND isfinite(value)
    GROUP BY run_id)
SELECT $study AS study, run_id, metric,
       coalesce(arg_max(value, step) FILTER (step <= best_step), 'nan') AS chosen
FROM _curves JOIN best USING (run_id) GROUP BY run_id, metric
HAVING count(*) > 1 OR min(step) <= min(best_step)
"""


def selected(database: duckdb.DuckDBPyConnection, manifests: Iterable[Manifest]) -> pa.Table:
    """The values that stand in for final ones. NaN where a curve has none by then."""
    tables = [SELECTED.empty_table()]
    for manifest in manifests:
        if manifest.select is not None:
            metric, direction = manifest.select
            names = {"study": manifest.name, "metric": metric, "sign": 1 if direction == "min" else -1}
            tables.append(database.sql(AT_BEST, params=names).to_arrow_table().cast(SELECTED))
    return pa.concat_tables(tables)
