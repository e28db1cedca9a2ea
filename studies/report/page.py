"""The report: all of a study's sections in one page."""

from collections.abc import Sequence

from studies.report import record
from studies.report.sections import TEMPLATES, Sections
from studies.store.store import Store


def render(store: Store, study: str, metrics: Sequence[str] = ()) -> str:
    sections = Sections(store, study, metrics)
    manifest = sections.manifest
    with sections.db as db:
        return TEMPLATES.get_template("report/page.html.jinja").render(
            manifest=manifest,
            sections=sections,
            compute=record.compute(db),
            provenance=record.provenance(db, manifest),
            study_file=record.study_file(manifest),
        )
