"""A JSON Schema of study files, for editors."""

from typing import Any

from pydantic import BaseModel
from pydantic.json_schema import models_json_schema

from studies.spec.model import StudySpec
from studies.workloads import registered, registry


def study_schema() -> dict[str, Any]:
    settings = {name: model for name in registry() if (model := registered(name).settings)}
    models: list[type[BaseModel]] = [StudySpec, *settings.values()]
    references, schema = models_json_schema([(model, "validation") for model in models])
    study = schema["$defs"].pop("StudySpec")
    study["properties"]["extends"] = {"type": "string", "description": "A preset or a file to start from."}
    del study["required"]  # The name comes from the file's.
    dimension = schema["$defs"]["Dimension"]
    schema["$defs"]["Dimension"] = {"anyOf": [dimension, {"type": "array", "minItems": 1}]}
    metric = schema["$defs"]["MetricSpec"]
    schema["$defs"]["MetricSpec"] = {"anyOf": [metric, {"enum": ["min", "max"]}]}
    study["allOf"] = [
        {
            "if": {"properties": {"workload": {"const": name}}, "required": ["workload"]},
            "then": {"properties": {"config": references[model, "validation"]}},
        }
        for name, model in settings.items()
    ]
    return {"$schema": "https://json-schema.org/draft/2020-12/schema", **study, **schema}
