"""Runs the passes in which a formula learns from the data, before the fit."""

import functools
from collections.abc import Mapping, Sequence
from typing import Any

from timsah.base.folds import Fold, together
from timsah.expressions.evaluate import NotLearntError, Scope, blaming, can_learn
from timsah.expressions.learners import Learnt
from timsah.formula.syntax import Call, Node, names_in
from timsah.sources.columns import Column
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
    call: Node, argument: Node, learnt: Mapping[str, Learnt], fold: Fold[Column, Any], batch: Batch
) -> Any:
    with blaming(call):
        return fold.function(Scope(batch, learnt).column(argument))


def _on_batches(
    lesson: NotLearntError, learnt: Mapping[str, Learnt], fold: Fold[Column, Any]
) -> Fold[Batch, Any]:
    return Fold(functools.partial(_observe, lesson.call, lesson.argument, learnt, fold), fold.merge)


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
            every = together(*(_on_batches(each, dict(learnt), f) for each, f in folds.items()))
            needed = reading.only(names_in(*(lesson.argument for lesson in folds)))
            results = source.reduce(every.function, every.merge, Request(needed, derived=4))
            for lesson, result in zip(list(folds), results, strict=True):
                try:
                    with blaming(lesson.call):
                        folds[lesson] = running[lesson].send(result)
                except StopIteration as finished:
                    learnt[lesson.key] = finished.value
                    del folds[lesson]
    return learnt
