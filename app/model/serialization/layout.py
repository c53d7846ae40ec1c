"""The stored name of every model field, written as `stored_name:field_name` where they differ.

To change a stored name or its meaning, increment `FORMAT_VERSION` and extend `upgrade.py`.
"""

from app.model.coupling import ItemCoupling
from app.model.coupling.cold_prior import ColdPrior
from app.model.coupling.eq8_neighbour_term import NeighbourTerm
from app.model.coupling.neighbour_index import NeighbourIndex
from app.model.data import Scale
from app.model.features import FeatureSchema, Field, ItemFeatures
from app.model.features.embedding import EmbeddingProjection
from app.model.model import Calibration, Heads, Model
from app.model.parameters.click_model import ClickModel
from app.model.parameters.item_similarities import ItemNeighbours, ItemSimilarities
from app.model.parameters.preferences import PreferenceConfig
from app.model.parameters.ranking_head import RankingHead
from app.model.parameters.score_weights import ScoreWeights
from app.model.rating.head import RatingHead
from app.model.serialization.codecs import MappingCodec, RecordCodec
from app.numerics.linalg.vector_table import VectorTable
from app.numerics.sparse.csr import CsrMatrix
from app.numerics.sparse.overlay import OverlayCsrMatrix

SPARSE = RecordCodec(CsrMatrix, "starts:indptr columns:indices values:data")
SCHEMA = RecordCodec(
    FeatureSchema,
    "fields projection",
    fields=RecordCodec(Field, "name kind terms weights:term_weights knots"),
    projection=RecordCodec(EmbeddingProjection, "mean axes landmarks"),
)
FEATURES = RecordCodec(
    ItemFeatures,
    "schema holders:item_counts rows embeddings dates",
    schema=SCHEMA,
    rows=RecordCodec(OverlayCsrMatrix, "trained later:overlay slots", trained=SPARSE, later=SPARSE),
    embeddings=RecordCodec(VectorTable, "trained later:overlay slots"),
)
COUPLING = RecordCodec(
    ItemCoupling,
    "features worth:field_weights peers:similar_values shortest:min_squared_norm "
    "scaling:inverse_norms",
    features=FEATURES,
    peers=SPARSE,
)
NEIGHBOUR_INDEX = RecordCodec(
    NeighbourIndex, "rows keys:sort_keys digits:key_digits lists:posting_lists", lists=SPARSE
)
NEIGHBOURS = RecordCodec(ItemNeighbours, "strongest:matrix people:user_counts", strongest=SPARSE)
COLD_PRIOR = RecordCodec(
    ColdPrior,
    "values:columns weights anchors:neighbour_term coupling:neighbour_weights constant "
    "spread:variance",
    anchors=RecordCodec(NeighbourTerm, "weighted:weighted_vectors precision restraint:shrinkage"),
)
HEADS = RecordCodec(
    Heads,
    "rating rating_prior ranking ranking_prior",
    rating=RecordCodec(
        RatingHead,
        "centre unit noise:noise_variance attributes:attribute_weights constant "
        "activity:log_count_slope breadth:sqrt_count_slope fewest:min_rating_count "
        "average:mean_rating_count most:max_rating_count spread:prior_variance",
    ),
    rating_prior=COLD_PRIOR,
    ranking=RecordCodec(
        RankingHead, "first:column_offset eigenvalues regularization shortest:min_cold_norm"
    ),
    ranking_prior=COLD_PRIOR,
)
MODEL = RecordCodec(
    Model,
    "item_keys counts:interaction_counts reading:preference_config has_ratings coupling "
    "fitted_rows pool reconstruction user_schema user_prior heads vectors relations similarities "
    "repeats:repeat_statistics weights:score_weights calibration "
    "click_model? probability_weights? trending_days?",
    reading=RecordCodec(
        PreferenceConfig, "scale event_weight ordered_since", scale=RecordCodec(Scale, "low high")
    ),
    coupling=COUPLING,
    pool=NEIGHBOUR_INDEX,
    reconstruction=SPARSE,
    user_schema=SCHEMA,
    heads=HEADS,
    relations=MappingCodec(SPARSE),
    similarities=RecordCodec(
        ItemSimilarities,
        "chosen:by_interactions rated:by_ratings weights:blend_weights",
        chosen=NEIGHBOURS,
        rated=NEIGHBOURS,
    ),
    click_model=RecordCodec(
        ClickModel,
        "position_weights age_weights mean_age_term fatigue_weights repeat_terms item_weights "
        "attribute_weights user_weight origin_hours targeting_exposure coverage score_gain",
    ),
    weights=RecordCodec(ScoreWeights, "columns:column_names units table"),
    calibration=RecordCodec(
        Calibration, "shrinkage interval:warm_half_width cold_interval:cold_half_width"
    ),
)
