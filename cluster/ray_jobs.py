"""Jobs over Ray's Jobs API.

By plain HTTP, since Ray's own client has no time limits, and sends a job to RAY_ADDRESS, where that is set,
in place of the address that it was given.
"""

import hashlib
import re
import shlex
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from urllib.parse import quote

import ray
import requests

from cluster.jobs import STOP_SECONDS, STOPPED
from cluster.tokens import refusal, token_headers
from cluster.work import ClusterError, last_line

FIRST_ANSWER_SECONDS = 5
ANSWER_SECONDS = 120
LEAST_PYTHON = (3, 11)
RAYS_OWN_LINES = re.compile(r"^(Running entrypoint for job |.*\tINFO job_manager\.py:).*\n?", re.MULTILINE)


class Dashboard:
    def __init__(self, address: str, headers: dict[str, str] | None = None) -> None:
        if "@" in address:
            raise ClusterError("the address holds a password; give the token in RAY_AUTH_TOKEN instead")
        self.url = (address if "://" in address else f"http://{address}").rstrip("/")
        if not self.url.startswith(("http://", "https://")):
            raise ClusterError(f"{address} is no dashboard's URL, such as http://HEAD:8265")
        self._headers = headers or token_headers()
        try:
            self._ray_version = self.ask("GET", "version", FIRST_ANSWER_SECONDS).json()["ray_version"]
        except (ValueError, KeyError, TypeError):
            raise ClusterError(f"what answers at {self.url} is no Ray dashboard") from None

    def submit(self, name: str, archive: Path, python_arguments: Sequence[str]) -> "RayJob":
        """Run the head's `python` in a folder with the zip archive's content, which its workers get too."""
        self._check_versions()
        content = archive.read_bytes()
        package = f"_ray_pkg_{hashlib.sha256(content).hexdigest()[:40]}.zip"
        if not self.ask("GET", f"packages/gcs/{package}").ok:
            self.ask("PUT", f"packages/gcs/{package}", data=content)
        request = {
            "submission_id": name,
            # No shell stays in between, so the request to stop reaches the program itself.
            "entrypoint": shlex.join(["exec", "python", *python_arguments]),
            "runtime_env": {
                "working_dir": f"gcs://{package}",
                "env_vars": {"RAY_JOB_STOP_WAIT_TIME_S": str(STOP_SECONDS)},
            },
        }
        self.ask("POST", "jobs/", json=request)
        return RayJob(self, name)

    def _check_versions(self) -> None:
        """The driver runs on the cluster's own Ray and Python, so those needn't be the very same as here."""
        if _release(self._ray_version) != _release(ray.__version__):
            wanted = ".".join(map(str, _release(ray.__version__)))
            raise ClusterError(
                f"the cluster at {self.url} runs Ray {self._ray_version}; Ablata needs {wanted}"
            )
        answer = self.ask("GET", "v0/cluster_metadata")
        python = answer.json()["data"].get("pythonVersion") if answer.ok else None
        if python and _release(python) < LEAST_PYTHON:
            wanted = ".".join(map(str, LEAST_PYTHON))
            raise ClusterError(
                f"the cluster at {self.url} runs Python {python}; Ablata needs {wanted} or later"
            )

    def ask(
        self, method: str, path: str, seconds: float = ANSWER_SECONDS, **content: Any
    ) -> requests.Response:
        """The answer, which is an error only where a GET found nothing."""
        try:
            answer = requests.request(
                method, f"{self.url}/api/{path}", headers=self._headers, timeout=seconds, **content
            )
        except requests.exceptions.SSLError:
            raise ClusterError(f"no trusted TLS connection can be made to {self.url}") from None
        except requests.RequestException:
            raise ClusterError(f"no Ray dashboard answers at {self.url} (its port is usually 8265)") from None
        if answer.status_code in (401, 403):
            raise ClusterError(refusal(self.url))
        if not answer.ok and (method, answer.status_code) != ("GET", 404):
            raise ClusterError(f"{self.url} answered {answer.status_code}: {last_line(answer.text)}")
        return answer


@dataclass(frozen=True)
class RayJob:
    dashboard: Dashboard
    id: str

    def exit_status(self) -> int | None:
        details = self._get()
        failure = details.get("driver_exit_code") or 1
        return {"SUCCEEDED": 0, "STOPPED": STOPPED, "FAILED": max(failure, 1)}.get(details["status"])

    def output(self) -> str:
        details = self._get()
        # A job that never started, or whose node died, has a message and no exit status.
        if details["status"] == "FAILED" and details.get("driver_exit_code") is None:
            return self._log() + f"error: Ray ended the job: {last_line(details['message'])}\n"
        return self._log()

    def _log(self) -> str:
        return RAYS_OWN_LINES.sub("", self._get("/logs")["logs"])

    def stop(self) -> None:
        if self.exit_status() is None:
            self.dashboard.ask("POST", f"jobs/{quote(self.id, safe='')}/stop")

    def _get(self, part: str = "") -> dict[str, Any]:
        answer = self.dashboard.ask("GET", f"jobs/{quote(self.id, safe='')}{part}")
        if not answer.ok or not self.id:
            raise ClusterError(f"the cluster at {self.dashboard.url} has no job {self.id!r}")
        return answer.json()


def _release(version: str) -> tuple[int, ...]:
    return tuple(map(int, re.findall(r"\d+", version)[:2]))
