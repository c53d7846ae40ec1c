"""Explains the entries of a list of similar items."""

from collections.abc import Iterator, Mapping

import numpy as np

from app.model.features.schema import FeatureLabel
from app.model.similarity.measures import SimilarityQuery
from app.numerics.types import Ints, Mask
from app.serving.catalogue.view import CatalogueView
from app.serving.explanations.score_explanations import (
    MAX_REASONS,
    build_single_reason_explanations,
)
from app.serving.schemas.responses import AttributeReason, Explanation

MIN_SHARE = 0.01


def explain_similarities(
    view: CatalogueView, query: SimilarityQuery, rows: Ints
) -> Iterator[Explanation]:
    """Split each row's similarity to the source item into shares, by reason and by attribute."""
    rows, schema = np.asarray(rows, np.int32), query.model.schema
    terms_by_reason, feature_terms, user_counts = query.explain_similarities(rows)
    source_attributes = view.catalogue.get_attributes(view.keys[query.row])
    terms_by_entry = np.column_stack([*terms_by_reason.values()]).tolist()
    for index, explanation in enumerate(build_single_reason_explanations("attributes", rows)):
        total = sum(terms_by_entry[index]) or 1.0
        terms = sorted(zip(terms_by_entry[index], terms_by_reason, strict=True), reverse=True)
        explanation["reasons"] = [
            {"kind": reason, "share": term / total} for term, reason in terms if term
        ]
        shares = schema.sum_by_label(
            (feature, term / total) for feature, term in feature_terms[index].items()
        )
        # A number or a date has no value in its label. Report it only if both items' are equal.
        for name in [name for name, value in shares if value is None and name in source_attributes]:
            share, source_value = shares.pop((name, None)), source_attributes[name]
            if view.catalogue.get_attributes(view.keys[rows[index]]).get(name) == source_value:
                shares[name, source_value] = share  # type: ignore[index]
        explanation["attributes"] = _select_top_attributes(shares)
        if user_counts[index]:
            explanation["people"] = int(user_counts[index])
        yield explanation


def explain_shared_attributes(
    view: CatalogueView, source_row: int, matches: Mapping[str, Mask], rows: Ints
) -> Iterator[Explanation]:
    """Give each shared attribute an equal share. `matches` has a mask `[row_count]` for each."""
    explanations = build_single_reason_explanations("attributes", rows)
    for row, explanation in zip(rows, explanations, strict=True):
        attributes = view.catalogue.get_attributes(view.keys[row])
        names = [name for name, mask in matches.items() if mask[row] and row != source_row]
        explanation["attributes"] = [
            AttributeReason(name=name, value=attributes.get(name), share=1 / len(names))
            for name in names
        ]
        yield explanation


def _select_top_attributes(shares: Mapping[FeatureLabel, float]) -> list[AttributeReason]:
    return [
        AttributeReason(name=name, value=value, share=share)
        for (name, value), share in sorted(shares.items(), key=lambda pair: -pair[1])[:MAX_REASONS]
        if share >= MIN_SHARE
    ]
