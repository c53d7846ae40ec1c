"""Dense linear algebra: the ridge solver, the item vector table and inner product search."""
