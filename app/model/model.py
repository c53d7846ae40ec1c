"""A trained model. It stores item parameters only: user factors are solved per request."""

from dataclasses import dataclass

import numpy as np

from app.model.coupling import ItemCoupling
from app.model.coupling.cold_prior import ColdPrior
from app.model.coupling.item_content import ItemContent
from app.model.coupling.neighbour_index import NeighbourIndex
from app.model.features import FeatureSchema
from app.model.parameters.click_model import DEFAULT_CLICK_MODEL, ClickModel
from app.model.parameters.item_similarities import ItemSimilarities
from app.model.parameters.preferences import PreferenceConfig
from app.model.parameters.ranking_head import RankingHead
from app.model.parameters.score_weights import ScoreWeights
from app.model.rating.head import RatingHead
from app.numerics.sparse.csr import CsrMatrix
from app.numerics.types import Floats, Ints


@dataclass(frozen=True)
class Heads:
    """The two factorisations, each with a prior that predicts a cold item's parameters."""

    rating: RatingHead
    rating_prior: ColdPrior
    ranking: RankingHead
    ranking_prior: ColdPrior

    def embed_cold_items(self, content: ItemContent) -> Floats:
        """Predict rows of `Model.vectors` from the items' features and coupled neighbours."""
        rating = self.rating.predict_cold_columns(self.rating_prior, content)
        return np.hstack([rating, self.ranking.predict_cold_columns(self.ranking_prior, content)])


@dataclass(frozen=True)
class Calibration:
    """The parameters of rating prediction that are fitted on the validation split."""

    shrinkage: Floats  # [field_count], of the user-attribute biases
    warm_half_width: float  # of the 80% prediction interval, in standard deviations
    cold_half_width: float


@dataclass(frozen=True)
class Model:
    item_keys: Ints  # [item_count]
    interaction_counts: Ints  # [item_count], in the training data; 0 for a cold item
    preference_config: PreferenceConfig
    has_ratings: bool
    coupling: ItemCoupling
    fitted_rows: Ints  # the items that can be a coupled neighbour
    pool: NeighbourIndex  # the search index over `fitted_rows`
    reconstruction: CsrMatrix  # [item_count, item_count]: each cold item's neighbour weights
    user_schema: FeatureSchema
    user_prior: Floats  # [user_feature_count, rank]: each feature's shift of the implicit factors
    heads: Heads
    vectors: Floats  # [item_count, columns]: the rating head's columns, then the ranking head's
    relations: dict[str, CsrMatrix]  # by relation name: [item_count, item_count]
    similarities: ItemSimilarities
    # [item_count, 3]: repeat rate, typical days between repeats, and log relative gain. A model
    # that was trained by 0.2.0 or earlier has only the first two columns.
    repeat_statistics: Floats
    score_weights: ScoreWeights
    calibration: Calibration
    click_model: ClickModel = DEFAULT_CLICK_MODEL
    # None if validation had too little data, or if the model was trained by 0.2.0 or earlier.
    probability_weights: Floats | None = None  # see ranking/probability.py
    trending_days: float | None = None  # the window of `/trending`
