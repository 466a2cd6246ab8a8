"""The shape of a task's JSON file. Each docstring is a description in the editors' schema."""

# pydantic copies each default.
# ruff: noqa: RUF012

from __future__ import annotations

import ast
import json
from itertools import pairwise
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, BeforeValidator, Field

from pytest_edgebench.errors import InputError
from pytest_edgebench.scoring.parsed import finite
from pytest_edgebench.scoring.rescaling import KIND_ANCHORS
from pytest_edgebench.task.categories import RESERVED_MARKERS
from pytest_edgebench.task.fields import (
    AbsolutePath,
    Count,
    Cpus,
    Duration,
    ImageName,
    InnerPath,
    Memory,
    Platform,
    Score,
    Shape,
    TaskId,
    Text,
    Title,
    Variable,
    matching,
)


def _unreserved(marker: str) -> str:
    if marker in RESERVED_MARKERS:
        raise InputError(f"the marker '{marker}' has a meaning of its own", fix="Rename it.")
    return marker


def _lower(value: object) -> object:
    return value.strip().lower() if isinstance(value, str) else value


def _tidy_rescale(spec: dict[str, Any]) -> dict[str, Any]:
    """A built-in kind may be in any letter case, and its anchors in quotes."""
    if (kind := str(_lower(spec.get("kind")))) not in KIND_ANCHORS:
        return spec
    quoted = {
        name: finite(spec[name]) for name in KIND_ANCHORS[kind] if type(spec.get(name)) is str
    }
    return spec | {"kind": kind} | quoted


def _listed(value: object) -> object:
    return [value] if isinstance(value, str) else value


Rescale = Annotated[dict[str, Any], AfterValidator(_tidy_rescale)]
Folders = Annotated[list[Text], BeforeValidator(_listed, json_schema_input_type=str | list[str])]
Marker = Annotated[
    str,
    matching(r"[^\W\d_][\w-]*", "Start with a letter; then use letters, digits, `_` and `-`."),
    AfterValidator(_unreserved),
]
Direction = Annotated[Literal["maximize", "minimize"], BeforeValidator(_lower)]
Selection = Annotated[
    Literal["pass_rate_first", "score_first", "valid_then_score"], BeforeValidator(_lower)
]
ImageTag = Annotated[str, matching(r"(?a)\w[\w.-]{0,127}", "Give the tag alone, without a name.")]
_RESCALE_HINTS: dict[str, Any] = {
    "properties": {"kind": {"type": "string", "examples": list(KIND_ANCHORS)}}
    | {anchor: {"type": "number"} for anchors in KIND_ANCHORS.values() for anchor in anchors},
    "required": ["kind"],
    "allOf": [
        {"if": {"type": "object", "properties": {"kind": {"const": kind}}}}
        | {"then": {"required": list(anchors)}}
        for kind, anchors in KIND_ANCHORS.items()
    ],
}


class EnvJson(Shape):
    required: list[Variable] = []
    """Variables that the user must pass by name."""
    optional: dict[Variable, Text | int | float] = {}
    """Variables with their defaults."""


class SideJson(Shape):
    files: Folders = []
    """A folder, relative to this file, that is copied to `cwd`; or several, merged in order."""
    image: ImageName | None = None
    """An image for this sandbox alone, in place of the task's."""
    setup_cmds: list[Text] | None = None
    """Lines of one bash script that builds the image. It stops at the first failure."""
    image_tag: ImageTag | None = None
    """The tag of a prebuilt image. Beside `setup_cmds`, it must equal their hash."""
    cpu_limit: Cpus | None = None
    """How many CPUs the sandbox may use."""
    mem_limit: Memory | None = None
    """How much memory the sandbox may use, such as "16g"."""
    env: EnvJson | None = None
    """The variables that this sandbox needs."""


class WorkJson(SideJson):
    agent_query: Annotated[Text, matching(r"(?s)\s*+.+", "Say what the agent is to do.")]
    """The prompt."""
    specs_dir: Text | None = None
    """Where the task's documents lie in the sandbox."""
    client_cmd: Text | None = None
    """Bash that calls a BenchFlow agent at $AGENT_URL. No other agent may take such a task."""


class JudgeJson(SideJson):
    eval_cmd: Text = ""
    """Bash, run in `cwd` of a fresh judge, that prints the result. Only a game has none."""
    eval_timeout: Duration = 600
    """How long `eval_cmd` may run: seconds, or "30m"."""
    parser: str = Field("", examples=["structured_json", "score_sum", "pytest_v"])
    """How the output is read. Only a game has none."""
    rescale: Rescale | None = Field(None, json_schema_extra=_RESCALE_HINTS)
    """How the raw score is put on 0 to 100. Without it, the raw score is clipped."""
    score_direction: Direction = "maximize"
    """Whether a higher or a lower raw score is better."""
    selection: Selection = "pass_rate_first"
    """Which submission counts."""
    internet: bool | None = None
    """Default: the task's `internet`, but true for a judge with an `image_tag`."""
    game_server_cmd: Text | None = None
    """For a game: the command that serves one session on port 8000."""


class ReferenceJson(Shape):
    cmd: Annotated[Text, matching(r"(?s)\s*+.+", "Give the command that runs the solver.")]
    """Bash, run in `cwd` as the agent."""
    files: Folders = []
    """A folder or several, relative to this file, that are copied to $EDGEBENCH_AGENT_DIR."""


class TaskJson(Shape):
    """A task for pytest-edgebench."""

    task_id: TaskId
    """The task's name in node ids and reports."""
    name: Title = ""
    """A title for people."""
    category: Title = ""
    """Scores are also reported by category, and it becomes a marker."""
    base_image: str | None = None
    """A key of `base_images` in the BENCHMARK.yaml of this or a parent folder."""
    image: ImageName | None = None
    """An image for both sandboxes. Default: Python with curl, numpy and pytest."""
    platform: Platform | None = None
    """The images' platform, such as linux/amd64."""
    cwd: AbsolutePath = "/workspace"
    """The working folder in both sandboxes."""
    submit_paths: list[InnerPath] = ["."]
    """The files and folders under `cwd` that go to the judge."""
    submit_exclude: list[Text] = ["tests/"]
    """Globs for what never goes to the judge."""
    internet: bool = True
    """Whether the agent can reach the internet."""
    game_mode: bool = False
    """The agent plays against `judge.game_server_cmd` and submits no files."""
    final_only: bool = False
    """Only the workspace at the end is graded, unless the user passes --edgebench-iterate."""
    work: WorkJson
    """The agent's sandbox. Its `files` are in the judge's too."""
    judge: JudgeJson
    """The grading sandbox. Its `files` are laid over the submission, and no agent sees them."""
    reference: ReferenceJson | None = None
    """The task's own solver, which the model `reference` runs."""
    budget: Duration | None = None
    """The agent's time unless the user gives one: seconds, or "2h"."""
    min_score: Score | None = None
    """An episode that scores less fails."""
    max_submissions: Count | None = None
    """How often the agent may submit unless the user says otherwise."""
    markers: list[Marker] = []
    """More pytest markers."""

    @classmethod
    def check_keys(cls, keys: list[str]) -> None:
        for key in (key for key in keys if key not in cls.model_fields):
            sections = (("work", WorkJson), ("judge", JudgeJson))
            if homes := [f"`{name}`" for name, shape in sections if key in shape.model_fields]:
                fix = f"Move it into {' or '.join(homes)}."
                raise InputError("this has no effect at the top level", field=key, fix=fix)
        super().check_keys(keys)


def task_json_schema() -> dict[str, Any]:
    """What `task.schema.json` holds. `python -m pytest_edgebench.task.schema` prints it anew."""
    schema, docstrings = TaskJson.model_json_schema(), _field_docstrings()
    for name, part in {"TaskJson": schema, **schema["$defs"]}.items():
        for field, entry in part["properties"].items():
            entry["description"] = docstrings.get((name, field)) or docstrings["SideJson", field]
    schema["properties"]["$schema"] = {"type": "string", "description": "This schema, for editors."}
    return {"$schema": "https://json-schema.org/draft/2020-12/schema"} | schema


def _field_docstrings() -> dict[tuple[str, str], str]:
    """By class and field. pydantic can read them too, but would at every worker's start."""
    return {
        (shape.name, ast.unparse(field.target)): ast.literal_eval(docstring.value)
        for shape in ast.parse(Path(__file__).read_bytes()).body
        if isinstance(shape, ast.ClassDef)
        for field, docstring in pairwise(shape.body)
        if isinstance(field, ast.AnnAssign) and isinstance(docstring, ast.Expr)
    }


if __name__ == "__main__":
    print(json.dumps(task_json_schema(), indent=2))
