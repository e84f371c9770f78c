"""`schemas/` matches the models. `python -m tests.test_schemas` writes it afresh."""

import json
from pathlib import Path

from ace_agent import DeltaBatch, GeneratorOutput, Reflection
from ace_agent.schemas.bullet import PlaybookDocument
from ace_agent.schemas.pointer import PointerClear, PointerSet

FOLDER = Path(__file__).parents[1] / "schemas"
MODELS = {
    "playbook": PlaybookDocument,
    "generator-output": GeneratorOutput,
    "reflection": Reflection,
    "delta-batch": DeltaBatch,
    "pointer-set": PointerSet,
    "pointer-clear": PointerClear,
}


def generated():
    dialect = {"$schema": "https://json-schema.org/draft/2020-12/schema"}
    return {f"{name}.json": dialect | model.model_json_schema() for name, model in MODELS.items()}


def test_the_published_schemas_are_current():
    assert {p.name: json.loads(p.read_text()) for p in FOLDER.glob("*.json")} == generated()


if __name__ == "__main__":
    for name, schema in generated().items():
        (FOLDER / name).write_text(json.dumps(schema, indent=2) + "\n")
