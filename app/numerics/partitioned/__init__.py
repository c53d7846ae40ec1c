"""Arrays and matrices that workers hold in row partitions, and regression on them."""
