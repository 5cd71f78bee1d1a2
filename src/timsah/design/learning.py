"""Runs the passes in which a formula learns from the data, before the fit."""

import functools
from collections.abc import Mapping, Sequence
from typing import Any

from timsah.design.evaluate import NotLearntError, Scope, blaming, can_learn
from timsah.design.learners import Fold, Learnt
from timsah.formula.syntax import Call, Node, names_in
from timsah.sources.reading import Reading
from timsah.sources.source import Batch, Request, Source


def _ready(calls: Sequence[Node], scope: Scope) -> list[NotLearntError]:
    """The statistics that are needed and depend on no other that is still unknown."""
    lessons = {}
    for call in calls:
        try:
            scope.value(call)
        except NotLearntError as lesson:
            lessons[lesson.key] = lesson
    return list(lessons.values())


def _observe(
    batch: Batch, learnt: Mapping[str, Learnt], tasks: list[tuple[Node, Node, Fold]]
) -> list[Any]:
    scope, results = Scope(batch, learnt), []
    for call, argument, fold in tasks:
        with blaming(call):
            results.append(fold.function(scope.column(argument)))
    return results


def _merge(left: list[Any], right: list[Any], folds: list[Fold]) -> list[Any]:
    return [fold.merge(a, b) for fold, a, b in zip(folds, left, right, strict=True)]


def learn(
    nodes: Sequence[Node], source: Source, reading: Reading, known: Mapping[str, Learnt]
) -> dict[str, Learnt]:
    """Everything that the expressions learn. As in R, it comes from all rows, before `subset`."""
    learnt = dict(known)
    calls = [part for node in nodes for part in node.walk() if isinstance(part, Call)]
    if not any(map(can_learn, calls)):
        return learnt
    scope = Scope(Batch.empty(reading.kinds), learnt)
    while lessons := _ready(calls, scope):
        running = {lesson: lesson.learner() for lesson in lessons}
        folds = {lesson: next(learner) for lesson, learner in running.items()}
        while folds:
            tasks = [(lesson.call, lesson.argument, fold) for lesson, fold in folds.items()]
            needed = names_in(*(lesson.argument for lesson in folds))
            results = source.reduce(
                functools.partial(_observe, learnt=dict(learnt), tasks=tasks),
                functools.partial(_merge, folds=list(folds.values())),
                Request(reading.only(needed), derived=4),
            )
            for lesson, result in zip(list(folds), results, strict=True):
                try:
                    with blaming(lesson.call):
                        folds[lesson] = running[lesson].send(result)
                except StopIteration as finished:
                    learnt[lesson.key] = finished.value
                    del folds[lesson]
    return learnt
