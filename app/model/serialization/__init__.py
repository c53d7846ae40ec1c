"""The stored model format: named arrays with a JSON index. Nothing is pickled."""
