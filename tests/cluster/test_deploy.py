"""The deployment files against their schemas. None of them is started here."""

import shutil
import subprocess
from pathlib import Path

import pytest
import ray
from kubernetes_validate import validate
from ray.autoscaler._private.util import prepare_config, validate_config
from ruamel.yaml import YAML

from cluster import autoscaler
from cluster.work import Resources

DEPLOY = Path(autoscaler.__file__).with_name("deploy")
KUBERNETES = "1.33"


def load(name):
    return YAML(typ="safe").load((DEPLOY / name).read_text())


def ray_cluster(name):
    found = load(name)
    return found | {
        "metadata": {"name": "a", "namespace": "b"},
        "spec": found["spec"].get("rayClusterSpec", found["spec"]),
    }


@pytest.mark.parametrize("name", ["ray-cluster.yaml", "ray-job.yaml"])
def test_a_kuberay_cluster_has_a_token_and_valid_pods_behind_the_policy(name):
    spec, policy = ray_cluster(name)["spec"], load("network-policy.yaml")
    validate(policy, KUBERNETES, strict=True)
    assert spec["authOptions"] == {"mode": "token"}
    assert spec["rayVersion"].split(".")[:2] == ray.__version__.split(".")[:2]
    assert spec["headGroupSpec"]["serviceType"] == "ClusterIP"
    templates = [group["template"] for group in (spec["headGroupSpec"], *spec["workerGroupSpecs"])]
    for template in filter(None, [*templates, load(name)["spec"].get("submitterPodTemplate")]):
        validate({"apiVersion": "v1", "kind": "Pod", **template}, KUBERNETES, strict=True)
        assert template["metadata"]["labels"] == policy["spec"]["podSelector"]["matchLabels"]


@pytest.mark.parametrize("name", ["ray-cluster.yaml", "ray-job.yaml"])
def test_the_gpus_that_kuberay_may_add_count_as_the_clusters(name, monkeypatch):
    settings = autoscaler.kuberay_settings(ray_cluster(name))
    monkeypatch.setattr(autoscaler, "_settings", lambda: settings)
    assert autoscaler.with_nodes_to_come([Resources(0), Resources(8, 1)]) == [
        Resources(0),
        *[Resources(8, 1)] * 8,
    ]


def test_the_launcher_file_fits_rays_schema_and_keeps_the_dashboard_on_loopback():
    hosts = load("hosts.yaml")
    validate_config(prepare_config(hosts))
    assert hosts["auth_mode"] == "token"
    assert "--dashboard-host=127.0.0.1" in hosts["head_start_ray_commands"][-1]


def test_the_image_looks_for_the_driver_where_gke_mounts_it():
    assert "ENV LD_LIBRARY_PATH=/usr/local/nvidia/lib64" in (DEPLOY / "Dockerfile").read_text()


@pytest.mark.skipif(not shutil.which("dockerfile-utils"), reason="needs dockerfile-utils")
def test_the_dockerfile_passes_its_linter():
    linted = subprocess.run(
        ["dockerfile-utils", "lint", DEPLOY / "Dockerfile"], capture_output=True, text=True
    )
    assert (linted.returncode, linted.stdout) == (0, "")
