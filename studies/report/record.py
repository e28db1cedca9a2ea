"""The study's record: what failed, what it cost, and what is needed to repeat it."""

import json
from collections import defaultdict

from duckdb import DuckDBPyConnection

from studies.analysis import wording
from studies.analysis.sheet import Cell, Sheet
from studies.spec import yaml
from studies.spec.secrets import hidden_study, without_secrets
from studies.store.manifest import Manifest

EVERY_RUN = "(FROM runs UNION ALL BY NAME FROM preparations)"


def failures(db: DuckDBPyConnection) -> list[tuple[str, list[str]]]:
    """Each cause in full as it first occurred, with the runs that it stopped."""
    rows = db.execute(
        f"""SELECT error, config::VARCHAR, arm, seed, stage FROM {EVERY_RUN}
        WHERE status = 'failed' ORDER BY arm, seed, stage"""
    )
    causes: dict[str, tuple[str, list[str]]] = {}
    for error, config, arm, seed, stage in rows.fetchall():
        if (cause := error.partition("\n")[0]) not in causes:
            # A store of an earlier release may hold secrets.
            causes[cause] = without_secrets(error, json.loads(config)), []
        causes[cause][1].append(f"{arm}/{stage}" if seed is None else f"{arm}/seed-{seed}/{stage}")
    return list(causes.values())


def compute(db: DuckDBPyConnection) -> Sheet:
    rows = db.execute(
        f"""SELECT stage || if(status = 'done', '', ' (' || status || ')'), device,
        count(*), count(DISTINCT node), sum(seconds), median(seconds)
        FROM (SELECT DISTINCT ON (run_id) * FROM {EVERY_RUN} WHERE seconds IS NOT NULL)
        GROUP BY ALL ORDER BY sum(seconds) DESC"""
    ).fetchall()
    lines = [
        [Cell(stage), Cell(device or wording.BLANK), *(Cell(f"{number:,}", True) for number in (runs, nodes))]
        + [Cell(duration(seconds), True) for seconds in times]
        for stage, device, runs, nodes, *times in rows
    ]
    title = f"{duration(sum(row[4] for row in rows))} in all, summed over runs"
    note = "A run that arms share counts once. Runs that shared a device each count their whole time."
    return Sheet(["stage", "device", "runs", "machines", "total", "median run"], lines, title, [note])


def duration(seconds: float) -> str:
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
        "Workload": without_secrets(manifest.workload, manifest.spec),
        "Last run": manifest.created,
        "Git commit": commit or "not in a repository",
        "Versions": ", ".join(f"{library} {version}" for library, version in used.items()),
        "Hardware": wording.listing([f"{device} on {node}" for device, node in machines.fetchall()], 20),
    }
    facts |= {f"Hash of {name}": digest for name, digest in origin.data_hashes.items()}
    return {name: fact for name, fact in facts.items() if fact}


def study_file(manifest: Manifest) -> str:
    return yaml.dump(hidden_study(manifest.spec))
