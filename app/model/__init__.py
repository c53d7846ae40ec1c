"""The model's parameters and inference, on arrays. It has no item ids, SQL or HTTP.

Imports go down this list:

- `smoke_test`, `serialization`, `prediction`, `ranking`, `similarity`: what is done with a model.
- `live_model`, `kernel_model`, `model`: the model itself.
- `parameters`, `rating`, `coupling`, `features`: its components.
- `interaction_log`, `history`, `data`: its inputs.
"""
