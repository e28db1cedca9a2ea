"""The report: its parts gathered, and set in the template."""

from collections.abc import Sequence

import jinja2

from studies.analysis import comparison, effects, scores, searches, summary, wording
from studies.analysis.scores import Selection
from studies.report import panels, record
from studies.report.findings import findings
from studies.store.store import Store
from studies.store.views import connect

TEMPLATES = jinja2.Environment(
    loader=jinja2.PackageLoader("studies.report", "."),
    autoescape=True,
    undefined=jinja2.StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)


def render(store: Store, study: str, metrics: Sequence[str] = ()) -> str:
    with connect(store, [study], sql="") as db:
        manifest = store.manifest(study)
        found, selection = scores.load(db, manifest), Selection(metrics)
        tested, arms = found.tested_metrics(selection), found.arms(selection)
        searched = searches.load(manifest)
        compared = comparison.compare(found, selection)
        designed = effects.effects(found, selection)
        tables = {
            "main": summary.table(found, Selection(tested) if metrics or found.primary else selection, None),
            "all": summary.table(found, selection, None),
        }
        seeds = wording.count(max(len(arm.seeds) for arm in arms), "seed")
        return TEMPLATES.get_template("page.html.jinja").render(
            manifest=manifest,
            size=f"{wording.count(len(arms), 'arm')}, {seeds}",
            findings=findings(found, compared.rows, designed.rows, searched),
            table=tables["main"].sheets()[0],
            full_table=tables["all"].sheets()[0]
            if len(tested) < len(found.metrics) and not metrics
            else None,
            compared=compared.sheets()[0] if compared.rows else None,
            forests=panels.forests(found, compared.rows),
            effects=designed.sheets(),
            heat_maps=panels.heat_maps(found, tested),
            curves=panels.learning_curves(db, found, tested),
            searches=[
                (search.arm, panels.search_plots(search), searches.trial_sheet(search)) for search in searched
            ],
            failures=record.failures(db),
            compute=record.compute(db),
            provenance=record.provenance(db, manifest),
            study_file=record.study_file(manifest),
        )
