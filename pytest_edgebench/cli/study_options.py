"""The options that `fit` and `report` share."""

from __future__ import annotations

import argparse
from dataclasses import replace
from pathlib import Path

from pytest_edgebench.analysis.merging import Merged, merge
from pytest_edgebench.analysis.sources import Source, read_source
from pytest_edgebench.analysis.sources.releases import read_releases
from pytest_edgebench.analysis.study import Options
from pytest_edgebench.cli.arguments import hours
from pytest_edgebench.errors import InputError


def add_study_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add(
        "sources",
        nargs="+",
        metavar="SOURCE",
        help="a report, run folder, SForge run, leaderboard README or CSV; FILE#MODEL picks one",
    )
    add(
        "--no-align",
        action="store_true",
        help="keep each source's own tasks and times, not only those that all models share",
    )
    add(
        "--fit-until",
        type=hours,
        metavar="DUR",
        help="check the forecast of the last score from this much of the curve (default: half)",
    )
    add(
        "--forecast",
        type=hours,
        action="append",
        default=[],
        metavar="DUR",
        help="forecast the score at this time; repeatable (default: twice the last time)",
    )
    add("--speed-at", type=hours, metavar="DUR", help="where learning speed is read (default: 2h)")
    add("--released", type=Path, metavar="CSV", help="columns model and released: a doubling time")
    add("--restarts", metavar="SOURCE", help="short runs of the same models, to set against these")


def read_sources(arguments: argparse.Namespace) -> tuple[list[Source], Merged]:
    sources = [read_source(name) for name in dict.fromkeys(arguments.sources)]
    _refuse_doubles(sources)
    merged = merge(sources, align=not arguments.no_align)
    if not merged.tracks:
        raise InputError("it holds no episodes", file=sources[0].path)
    return sources, merged


def study_options(arguments: argparse.Namespace, merged: Merged) -> Options:
    options = Options(arguments.fit_until, arguments.forecast, arguments.speed_at)
    if arguments.released:
        options = replace(options, released=read_releases(arguments.released))
    if arguments.restarts:
        short = read_source(arguments.restarts).tracks
        if not {each.model for each in short} & {each.model for each in merged.tracks}:
            raise InputError("it shares no model with the long runs", file=arguments.restarts)
        options = replace(options, short_runs=short)
    return options


def _refuse_doubles(sources: list[Source]) -> None:
    seen: set[tuple[Path, str]] = set()
    for source in sources:
        models = {(source.path.resolve(), track.model) for track in source.tracks}
        if seen & models:
            raise InputError("it is named twice, and would count twice", file=source.path)
        seen |= models
