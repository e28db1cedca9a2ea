"""A cluster of other versions, played by a server that answers as Ray's dashboard and head do."""

import json
import platform
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest
import ray

from cluster import attaching, ray_private
from cluster.ray_jobs import Dashboard
from cluster.work import ClusterError


@pytest.mark.parametrize(
    ("their_ray", "their_python", "cause"),
    [("2.40.0", "3.12.1", "runs Ray 2.40.0"), (ray.__version__, "3.9.18", "runs Python 3.9.18")],
)
def test_other_versions_are_named_before_anything_is_sent(
    their_ray, their_python, cause, tmp_path, monkeypatch
):
    class Answers(BaseHTTPRequestHandler):
        def do_GET(self):
            self.send_response(200)
            self.end_headers()
            self.wfile.write(
                json.dumps({"ray_version": their_ray, "data": {"pythonVersion": their_python}}).encode()
            )

    monkeypatch.setenv("no_proxy", "127.0.0.1")
    with HTTPServer(("127.0.0.1", 0), Answers) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        dashboard = Dashboard(f"127.0.0.1:{server.server_port}", {"Authorization": "Bearer none"})
        with pytest.raises(ClusterError, match=cause):
            dashboard.submit("job", tmp_path / "unread.zip", [])
        server.shutdown()

    theirs = {
        "ray_version": their_ray,
        "python_version": platform.python_version() if "Ray" in cause else their_python,
    }
    monkeypatch.setattr(ray_private, "cluster_versions", lambda client: theirs)
    with pytest.raises(ClusterError, match=cause):
        attaching._check_versions("head:6379", None)
