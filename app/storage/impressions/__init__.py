"""The impression store: the lists that users were shown, with their clicks and item counts."""
