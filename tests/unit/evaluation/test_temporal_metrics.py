"""The metrics of a temporal split."""

import numpy as np
import pytest

from app.evaluation.temporal_evaluation import measure_lists
from app.splitting.temporal import build_temporal_split
from tests.support.event_datasets import build_dataset, generate_rows


def test_standard_error_is_clustered_by_user():
    split = build_temporal_split(build_dataset(generate_rows(0)), "last", 0, 1000)
    lists = [
        query.relevant_items if index % 2 else np.array([-1])
        for index, query in enumerate(split.queries)
    ]
    single = measure_lists(split, lists)["ndcg"]

    split.queries.extend(split.queries * 3)
    repeated = measure_lists(split, lists * 4)["ndcg"]

    assert single.standard_error == pytest.approx(0.5 / np.sqrt(len(lists)), rel=0.01)
    assert repeated.standard_error == pytest.approx(single.standard_error)
