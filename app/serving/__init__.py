"""Computes lists and predictions from a user's history, the model and the live catalogue.

A list request passes through these stages, which `recommender.py` calls:

1. `context.py` aligns the user's history with the catalogue and the model.
2. `filtering/` decides which items are eligible.
3. `ranking/` retrieves and scores candidates among the eligible items.
4. `reranking/` applies boosts, caps, diversity and pins.
5. `page_serialization.py` builds the response, with the help of `explanations/`.

`page_selection.py` runs stages 2 to 4.
"""
