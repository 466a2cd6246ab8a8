"""Reads a Harbor task folder."""

from __future__ import annotations

import posixpath
import re
import shlex
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from pytest_edgebench.errors import InputError
from pytest_edgebench.results import ScoreRules
from pytest_edgebench.task.categories import markers_of
from pytest_edgebench.task.digest import folder_hash
from pytest_edgebench.task.fields import tidy_title, validate
from pytest_edgebench.task.harbor_toml import Agent, Environment, HarborToml, unsupported
from pytest_edgebench.task.images import image_name, read_dockerfile
from pytest_edgebench.task.instruction import read_instruction
from pytest_edgebench.task.model import Files, Image, Reference, Side, Task

_RULES = ScoreRules("reward", {"kind": "linear", "lower": 0, "upper": 1}, selection="score_first")
_REWARD_FILES = ("/logs/verifier/reward.json", "/logs/verifier/reward.txt")
_LOG_FOLDERS = "/logs/agent /logs/verifier /logs/artifacts"
# A copy of the work sandbox may hold a reward that the agent wrote itself.
_PREPARE = f"rm -rf /logs/verifier && mkdir -p {_LOG_FOLDERS} && chmod 777 {_LOG_FOLDERS}"
_RUN_SCRIPT = (
    'chmod +x "$script" 2>/dev/null; if [ -x "$script" ]; then "$script"; else bash "$script"; fi'
)
_VERIFY = f"rm -f {' '.join(_REWARD_FILES)}; script=/tests/test.sh; {_RUN_SCRIPT}"
_SOLVE = (
    "export DEBIAN_FRONTEND=noninteractive; script=/solution/solve.sh\n"
    'cp -R "$EDGEBENCH_AGENT_DIR/." /solution 2>/dev/null || script=$EDGEBENCH_AGENT_DIR/solve.sh\n'
    + _RUN_SCRIPT
)
_TEMPLATE = re.compile(r"\$\{([A-Za-z_]\w*)(?::-(.*))?\}", re.ASCII)


def load_harbor_task(file: Path, data: dict[str, Any]) -> Task:
    spec, folder = validate(HarborToml, data, file), file.parent
    environment, verifier = spec.environment, spec.verifier
    if verifier.environment and verifier.environment_mode == "shared":
        problem = "a shared verifier has no environment of its own"
        raise InputError(problem, field="verifier.environment", fix="Remove one of the two.")
    separate = verifier.environment is not None or verifier.environment_mode == "separate"
    work = _side(environment, spec.agent, _image(folder, "environment", environment.docker_image))
    work = replace(work, files=_loose_files(folder, environment))
    category = tidy_title(spec.metadata.category) if isinstance(spec.metadata.category, str) else ""
    paths, exclude = _artifacts(spec)
    return Task(
        id=re.sub(r"[^\w.+-]+", "-", folder.name),
        source=file,
        digest="",
        prompt=read_instruction(folder),
        work=work,
        judge=_judge(spec, folder, work, separate),
        rules=_RULES,
        name=folder.name,
        category=category,
        markers=markers_of(category, internet=work.internet, own=["harbor"]),
        base_image=environment.docker_image or "Dockerfile",
        needs_image=True,
        cwd=environment.workdir,
        root="/",
        submit_paths=paths,
        submit_exclude=exclude,
        eval_cmd=_eval_cmd(spec),
        eval_timeout=verifier.timeout_sec or 600.0,
        result_files=_REWARD_FILES,
        judge_in_work_copy=not separate,
        final_only=True,
        reference=_reference(folder / "solution", spec.solution.env),
        budget=spec.agent.timeout_sec,
    )


def _image(folder: Path, part: str, prebuilt: str | None) -> Image:
    context = folder / part
    if compose := next(context.glob("*compose.y*ml"), None):
        raise unsupported("Docker Compose", f"{part}/{compose.name}")
    if prebuilt and not (context / "Dockerfile").is_file():
        return Image(prebuilt)
    dockerfile = read_dockerfile(context / "Dockerfile")
    last_stage = re.split(r"(?im)^[ \t]*FROM\s", dockerfile)[-1]
    entry_points = re.findall(r"(?im)^[ \t]*ENTRYPOINT[ \t]+(.*)", last_stage)
    if entry_points and entry_points[-1].strip(' []"'):
        raise unsupported("an ENTRYPOINT", f"{part}/Dockerfile")
    if prebuilt:
        return Image(prebuilt)
    name = image_name("harbor", part, folder.name, folder_hash(context)[:12])
    return Image(name, dockerfile=dockerfile, context=context)


def _loose_files(folder: Path, environment: Environment) -> tuple[Files, ...]:
    """Beside a prebuilt image and no Dockerfile, environment/ holds the starting files."""
    source = folder / "environment"
    if (source / "Dockerfile").is_file() or not any(source.glob("*")):
        return ()
    if environment.workdir is None:
        problem = "the files in environment/ need a place to go"
        raise InputError(problem, field="environment.workdir", fix="Name the working folder.")
    return (Files(source, environment.workdir.strip("/") or "."),)


def _side(environment: Environment, phase: Agent, image: Image) -> Side:
    required, defaults, aliases = [], {}, {}
    for name, value in (environment.env | phase.env).items():
        if (template := _TEMPLATE.fullmatch(value)) is None:
            defaults[name] = value
            continue
        source, default = template.groups()
        if default is None:
            required.append(source)
        else:
            defaults[source] = default
        if source != name:
            aliases[name] = source
    return Side(
        image,
        internet=phase.internet(environment.internet(environment.allow_internet)),
        user=None if phase.user is None else str(phase.user),
        cpus=environment.cpus,
        memory=environment.memory_mb * 2**20 if environment.memory_mb else environment.memory,
        prepare_cmd=_PREPARE,
        required_env=tuple(dict.fromkeys(required)),
        default_env=defaults,
        env_aliases=aliases,
    )


def _has_own_image(spec: HarborToml, folder: Path) -> bool:
    own = spec.verifier.environment
    return bool(own and own.docker_image) or (folder / "tests" / "Dockerfile").is_file()


def _judge(spec: HarborToml, folder: Path, work: Side, separate: bool) -> Side:
    own, tests = spec.verifier.environment, folder / "tests"
    if separate and _has_own_image(spec, folder):
        # That image holds /tests already.
        image = _image(folder, "tests", own.docker_image if own else None)
        return _side(own or spec.environment, spec.verifier, image)
    if not (tests / "test.sh").is_file():
        raise InputError("the task needs this file", file=tests / "test.sh", fix="Add it.")
    side = _side(own or spec.environment, spec.verifier, work.image)
    return replace(side, files=(Files(tests, "tests"),))


def _eval_cmd(spec: HarborToml) -> str:
    own = spec.verifier.environment
    if own and own.workdir:
        return f"mkdir -p {shlex.quote(own.workdir)}; cd {shlex.quote(own.workdir)}; {_VERIFY}"
    return _VERIFY


def _artifacts(spec: HarborToml) -> tuple[tuple[str, ...], tuple[str, ...]]:
    """What crosses over to a separate verifier, and the globs for what of that does not."""
    paths, exclude = ["logs/artifacts"], []
    for number, artifact in enumerate(spec.artifacts):
        field = f"artifacts[{number}]"
        if artifact.service != "main":
            raise unsupported("Docker Compose", f"{field}.service")
        path = posixpath.normpath(posixpath.join(spec.environment.workdir or "", artifact.source))
        if not path.startswith("/"):
            fix = "Give an absolute path, or set `environment.workdir`."
            raise InputError(f"it is not known where '{path}' lies", field=field, fix=fix)
        paths.append(path := path.lstrip("/") or ".")
        for glob in (glob.removeprefix("./").rstrip("/") for glob in artifact.exclude):
            exclude += [f"{path}/{glob}", f"{path}/*/{glob}"]
    return tuple(dict.fromkeys(paths)), tuple(exclude)


def _reference(solution: Path, env: Mapping[str, str]) -> Reference | None:
    if not (solution / "solve.sh").is_file():
        return None
    exports = [f"export {name}={_shell_value(value)}\n" for name, value in env.items()]
    return Reference("".join(exports) + _SOLVE, solution)


def _shell_value(value: str) -> str:
    if (template := _TEMPLATE.fullmatch(value)) is None:
        return shlex.quote(value)
    source, default = template.groups()
    return f"${{{source}?}}" if default is None else f"${{{source}-{shlex.quote(default)}}}"
