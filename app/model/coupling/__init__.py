"""Coupled item similarity from the CIMF paper, and the prior that it gives cold items.

| Equation | Name in the paper | Function |
|---|---|---|
| 1 | IaAVS | `eq1_to_5_value_similarity.compute_intra_coupled_similarity` |
| 2 | P(w given x) | `eq1_to_5_value_similarity.compute_conditional_probabilities` |
| 3, 4 | IRS, IeAVS | `eq1_to_5_value_similarity.compute_inter_coupled_similarity` |
| 4 | gamma | `eq1_to_5_value_similarity.compute_gamma_weights` |
| 5 | CAVS | `eq1_to_5_value_similarity.compute_coupled_value_similarity` |
| 5 | CAVS, as a sparse table | `eq5_similar_values.fit_similar_values` |
| 6 | CIS | `eq6_item_similarity.compute_coupled_item_similarity` |
| 8 | The neighbour term | `eq8_neighbour_term.NeighbourTerm.compute_neighbour_mean` |

The served model computes its form of equation 7 in `app.model.rating`. It minimizes its loss by
alternating least squares (`app.training.fitting`), so it does not use the gradients of equations 9
and 10. The equations as published are in `app.evaluation`: 1-6 in `similarity.coupled_similarity`,
and 7-10 in `paper.gradient_descent`.
"""

from app.model.coupling.item_coupling import ItemCoupling

__all__ = ["ItemCoupling"]
