"""The Study tab: a TensorBoard plugin that serves parts of a page. It only reads the store."""

import contextlib
import hashlib
import threading
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any
from wsgiref.types import WSGIApplication

from tensorboard.backend import http_util
from tensorboard.plugins import base_plugin
from werkzeug import Request, Response

from core.errors import InputError
from studies.board.progress import Overview
from studies.board.watching import UNREADABLE, Kept, fingerprint
from studies.report.sections import Sections
from studies.store.store import Store

LIVE_REST, ANALYSIS_REST = 1.5, 30.0
"""The most seconds for which a part may lag behind the store."""
MOST_ROWS = 200
"""Of a table, which the browser lays out again at each change."""
ANALYSIS = ("results", "differences", "curves", "searches")
_drawing = threading.Lock()
"""Matplotlib's style is global, and a DuckDB connection serves one thread."""


class Parts:
    """One study's."""

    def __init__(self, store: Store, study: str) -> None:
        self.version: int | None = None
        """The store's, when it was last looked at."""
        self._progress = Kept(lambda: Overview(store, study), LIVE_REST)
        self._sections = Kept(lambda: Sections(store, study, most_rows=MOST_ROWS), ANALYSIS_REST)
        self._analysis = {name: Kept(partial(self._render, name), ANALYSIS_REST) for name in ANALYSIS}

    def html(self, name: str, version: int | None, query: Any) -> str:
        self.version = version
        if name in ANALYSIS:
            return self._analysis[name].get(self._sections.get(version))
        progress = self._progress.get(version)
        if name == "run":
            return progress.run_html(query.get("arm", ""), query.get("seed", 0, int))
        return progress.failures if name == "failures" else progress.html

    def _render(self, name: str) -> str:
        sections, is_open = self._sections.get(self.version), self._progress.get(self.version).is_open
        with _drawing:
            if name == "results":
                return sections.findings(is_open) + sections.results(is_open)
            if name == "differences":
                return sections.differences(is_open)
            return sections.curves() if name == "curves" else sections.searches()


class StudyTab(base_plugin.TBPlugin, base_plugin.TBLoader):
    plugin_name = "study"

    def __init__(self, store: Store, study: str | None) -> None:
        self._store, self._study = store, study
        self._version = Kept(lambda: fingerprint(self._store), LIVE_REST)
        self._parts: dict[str, Parts] = {}

    def load(self, context: base_plugin.TBContext) -> "StudyTab":
        return self

    def is_active(self) -> bool:
        return True

    def frontend_metadata(self) -> base_plugin.FrontendMetadata:
        return base_plugin.FrontendMetadata(es_module_path="/tab.js", tab_name="Study", disable_reload=True)

    def get_plugin_apps(self) -> dict[str, Any]:
        return {
            "/tab.js": _serving_files("text/javascript", ["board/tab.js"]),
            "/tab.css": _serving_files("text/css", ["report/page.css", "board/tab.css"]),
            "/studies": _serving_json(self._studies),
            "/part": _serving_json(self._part),
        }

    def prepare(self) -> None:
        """Renders the top of the page, for the study that it opens on."""
        with contextlib.suppress(*UNREADABLE):
            for study in self._names()[:1]:
                for name in ("progress", "results"):
                    self._part({"study": study, "name": name})

    def _names(self) -> list[str]:
        """The one that was run last comes first."""
        names = [name for name in self._store.studies() if self._study in (None, name)]
        written = {
            path.partition("/")[0]: path.partition("/")[2]
            for path in sorted(self._store.disk.list("studies"))
        }
        return sorted(
            names, key=lambda name: written.get(Store.study_folder(name).partition("/")[2], ""), reverse=True
        )

    def _studies(self, query: Any) -> dict[str, Any]:
        names, wanted = self._names(), repr(self._study) if self._study else "a study"
        waiting = f"Waiting for {wanted} to start in {self._store.uri}."
        return {"studies": names, "waiting": "" if names else waiting}

    def _part(self, query: Any) -> dict[str, Any]:
        study = query.get("study", "")
        if self._study not in (None, study):
            raise InputError(f"this board shows only {self._study!r}")
        if study not in self._parts:
            self._store.manifest(study)
            self._parts.setdefault(study, Parts(self._store, study))
        parts = self._parts[study]
        # An empty page gets what there is at once, since listing a large bucket takes seconds.
        is_hurried = parts.version is not None and not query.get("have")
        version = parts.version if is_hurried else self._version.get(int(time.monotonic()))
        html = parts.html(query.get("name", ""), version, query)
        digest = hashlib.sha256(html.encode(errors="replace")).hexdigest()
        return {} if digest == query.get("have") else {"digest": digest, "html": html}


def _serving_files(kind: str, names: list[str]) -> WSGIApplication:
    content = "".join((Path(__file__).parent.parent / name).read_text(encoding="utf-8") for name in names)
    return Request.application(lambda request: http_util.Respond(request, content, kind))


def _serving_json(answer: Callable[[Any], dict[str, Any]]) -> WSGIApplication:
    def serve(request: Request) -> Response:
        try:
            return http_util.Respond(request, answer(request.args), "application/json")
        except UNREADABLE as error:
            return http_util.Respond(request, f"The store can't be read just now: {error}", "text/plain", 503)

    return Request.application(serve)
