"""The study's record: what failed, what it cost, and what is needed to repeat it."""

import io
import json
from collections import defaultdict

from duckdb import DuckDBPyConnection
from ruamel.yaml import YAML

from studies.analysis import wording
from studies.analysis.sheet import Cell, Sheet
from studies.store.manifest import Manifest

EVERY_RUN = "(FROM runs UNION ALL BY NAME FROM preparations)"


def failures(db: DuckDBPyConnection) -> list[tuple[str, list[str]]]:
    """Each cause, with the runs that it stopped."""
    rows = db.execute(
        f"SELECT error, arm, seed, stage FROM {EVERY_RUN} WHERE status = 'failed' ORDER BY arm, seed, stage"
    )
    causes = defaultdict(list)
    for error, arm, seed, stage in rows.fetchall():
        causes[error].append(f"{arm}/{stage}" if seed is None else f"{arm}/seed-{seed}/{stage}")
    return list(causes.items())


def compute(db: DuckDBPyConnection) -> Sheet:
    rows = db.execute(
        f"""SELECT stage, device, count(*), count(DISTINCT node), sum(seconds), median(seconds)
        FROM (SELECT DISTINCT ON (run_id) * FROM {EVERY_RUN} WHERE seconds IS NOT NULL)
        GROUP BY ALL ORDER BY sum(seconds) DESC"""
    ).fetchall()
    lines = [
        [Cell(stage), Cell(device or wording.BLANK), *(Cell(f"{number:,}", True) for number in (runs, nodes))]
        + [Cell(_duration(seconds), True) for seconds in times]
        for stage, device, runs, nodes, *times in rows
    ]
    title = f"{_duration(sum(row[4] for row in rows))} in all, summed over runs"
    note = "A run that arms share counts once. Runs that shared a device each count their whole time."
    return Sheet(["stage", "device", "runs", "machines", "total", "median run"], lines, title, [note])


def _duration(seconds: float) -> str:
    size, unit = (3600, "h") if seconds >= 7200 else (60, "min") if seconds >= 120 else (1, "s")
    return f"{seconds / size:,.{2 if seconds < 1 else 1}f} {unit}"


def provenance(db: DuckDBPyConnection, manifest: Manifest) -> dict[str, str]:
    origin = manifest.provenance
    versions = defaultdict(set)
    for (text,) in db.execute("SELECT DISTINCT versions FROM runs WHERE versions IS NOT NULL").fetchall():
        for library, version in json.loads(text).items():
            versions[library].add(version)
    used = origin.versions | {library: " and ".join(sorted(found)) for library, found in versions.items()}
    machines = db.execute("SELECT DISTINCT device, node FROM runs WHERE device IS NOT NULL ORDER BY ALL")
    commit = origin.git_commit and origin.git_commit + ", with uncommitted changes" * origin.git_dirty
    facts = {
        "Workload": manifest.workload,
        "Last run": manifest.created,
        "Git commit": commit or "not in a repository",
        "Versions": ", ".join(f"{library} {version}" for library, version in used.items()),
        "Hardware": wording.listing([f"{device} on {node}" for device, node in machines.fetchall()], 20),
    }
    facts |= {f"Hash of {name}": digest for name, digest in origin.data_hashes.items()}
    return {name: fact for name, fact in facts.items() if fact}


def study_file(manifest: Manifest) -> str:
    yaml, out = YAML(typ="safe", pure=True), io.StringIO()
    yaml.representer.sort_base_mapping_type_on_output = False  # The first variant is the baseline.
    yaml.dump(manifest.spec, out)
    return out.getvalue()
