"""Request and response models. Their names and docstrings appear in the OpenAPI document."""
