"""Models of several responses on the same terms, as in `cbind(a, b) ~ x`, from one pass.

The later responses are summed as further columns of the first one's model. As in R, a row that
lacks any response is left out of all the models.
"""

import functools
from dataclasses import replace

from timsah.base.errors import TimsahError, shorten, warn_of
from timsah.base.folds import merged
from timsah.design.contrasting import require_factors
from timsah.design.frame import observations
from timsah.design.layout import Layout, lay_out, response_product
from timsah.design.schema import Schema, bind
from timsah.design.spec import ModelSpec, parse
from timsah.formula.syntax import Call, Node, label
from timsah.formula.terms import Formula
from timsah.matrix import cautions
from timsah.matrix.model import Model, finished
from timsah.matrix.sufficient import SufficientStats, merge, summarise_frame
from timsah.sources.fingerprint import Fingerprint
from timsah.sources.source import Batch, Source

_Summary = tuple[SufficientStats, tuple[Fingerprint | None, ...]]


def responses_of(formula: Formula) -> dict[str, Node] | None:
    """By name, if the response is a `cbind`."""
    node = formula.response
    if not (isinstance(node, Call) and node.function == "cbind"):
        return None
    found = {k or label(each): each for k, each in zip(node.keywords, node.children, strict=True)}
    if not 0 < len(set(found.values())) == len(node.children):
        raise TimsahError(f"{shorten(node.text)} must name one or more responses, each once.")
    if terms := [each.text for each in node.children if each in formula.predictors]:
        raise TimsahError(f"{shorten(terms[0])} is both a response and a term. Remove one of them.")
    return found


def _summarised(layout: Layout, steady: bool, batch: Batch) -> _Summary:
    frame = observations(layout, batch)
    columns = (layout.products[response_product(k)] for k in range(len(layout.responses)))
    orders = tuple(None if steady else Fingerprint.of(frame.columns[j]) for j in columns)
    return summarise_frame(frame, steady=True), orders


def _merged(layout: Layout, a: _Summary, b: _Summary) -> _Summary:
    return merge(layout, a[0], b[0]), merged(a[1], b[1])


def _built(spec: ModelSpec, source: Source) -> list[Model]:
    formula = parse(spec, source.names).formula
    responses = formula.response.children
    right = formula.spelt_out(formula.terms) if formula.dotted else formula.text
    right = right.removeprefix(formula.response.text)

    def spec_of(response: Node, shares_rows: bool) -> ModelSpec:
        others = tuple(other.text for other in responses if other != response)
        unused = tuple(v for v in list(formula.variables)[1:] if formula.dotted)
        return replace(
            spec, formula=response.text + right, required=(others + unused) * shares_rows
        )

    schema, source = bind(spec_of(responses[0], shares_rows=True), source)
    require_factors(schema)
    joint = lay_out(schema, responses[1:])
    each = functools.partial(_summarised, joint, source.steady)
    stats, orders = source.reduce(each, functools.partial(_merged, joint), joint.request)
    models = []
    for k, response in enumerate(responses):
        parsed = parse(spec_of(response, shares_rows=stats.missing > 0), source.names)
        layout = lay_out(Schema(parsed, schema.reading.only(parsed.uses.names), schema.learnt))
        own = replace(stats.restricted(joint, layout, response_product(k)), order=orders[k])
        models.append(finished(layout, own, source))
    return models


def build_models(spec: ModelSpec, source: Source) -> list[Model]:
    """One for each response of a `cbind`, in its order."""
    models = source.attempt(functools.partial(_built, spec))
    warn_of(cautions.cautions_of(models[0].layout, models[0].stats))
    return models
