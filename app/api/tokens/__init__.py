"""What a browser token may read and write."""
