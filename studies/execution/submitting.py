"""Checks a study here, and hands it to a cluster as a job."""

import os
import re
import secrets
import shutil
import tempfile
from pathlib import Path

from cluster import slurm
from cluster.jobs import Job
from core.errors import InputError
from studies.execution.doctor import pack_ablata
from studies.execution.session import Session
from studies.shipping.bundle import Bundle
from studies.spec.loading import Study
from studies.store.files import refuse_keys
from studies.store.location import DEFAULT_STORE, default_store
from studies.store.store import FORMAT_FILE, Store


def submit_to_ray(study: Study, store: str, flags: list[str], address: str) -> Job:
    """The store is as the cluster sees it. This machine needn't reach it."""
    from cluster.ray_jobs import Dashboard

    refuse_keys(store)
    if "://" not in store and not Path(store).is_absolute():
        raise InputError(f"--store must be a URI or the full path of a folder on all nodes, not {store!r}")
    bundle, dashboard = _checked(study, store), Dashboard(address)
    with tempfile.TemporaryDirectory(prefix="ablata-") as folder:
        bundle.write_archive(archive := Path(folder) / "study.zip")
        return dashboard.submit(_job_name(study), archive, _arguments(store, flags))


def submit_doctor(store: str, address: str) -> Job:
    from cluster.ray_jobs import Dashboard

    refuse_keys(store)
    dashboard = Dashboard(address)
    with tempfile.TemporaryDirectory(prefix="ablata-") as folder:
        archive = pack_ablata(Path(folder))
        return dashboard.submit(f"doctor-{secrets.token_hex(3)}", archive, _arguments(store, ["--doctor"]))


def submit_to_slurm(study: Study, store: str, flags: list[str], request: slurm.Request) -> Job:
    """A job may wait for hours, so the store is tried now."""
    bundle, name = _checked(study, store), _job_name(study)
    opened = Store(store)
    opened.create()
    try:
        opened.disk.probe()
    except OSError as error:
        raise InputError(f"the store {opened.uri} can't be written: {error}") from error
    folder = Path(slurm.FOLDER, name).resolve()
    try:
        bundle.write_folder(folder)
        return slurm.submit(name, folder, [*_arguments(opened.uri, flags), "--slurm"], request)
    except BaseException:
        shutil.rmtree(folder, ignore_errors=True)
        raise


def _checked(study: Study, store: str) -> Bundle:
    """The stores on this machine may know what the study's runs read."""
    stores = dict.fromkeys((store, default_store(), DEFAULT_STORE))
    near = [path for path in stores if os.access(f"{path}/{FORMAT_FILE}", os.R_OK)]
    with tempfile.TemporaryDirectory(prefix="ablata-") as empty:
        plan, *others = (Session(study, Store(path)).plan for path in near or [empty])
        for other in others:
            plan.staleness.loaded |= other.staleness.loaded
        return Bundle(plan)


def _job_name(study: Study) -> str:
    return (
        f"{re.sub(r'[^A-Za-z0-9]+', '-', study.spec.name).strip('-')[:40] or 'study'}-{secrets.token_hex(3)}"
    )


def _arguments(store: str, flags: list[str]) -> list[str]:
    return ["-m", "studies.cli.job", f"--store={store}", *flags]
