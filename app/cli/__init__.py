"""The `cimf` command. Heavy imports are lazy, so that `--help` starts quickly."""
