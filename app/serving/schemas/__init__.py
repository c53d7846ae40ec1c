"""List requests, list responses and predictions, shared by the API and the command line."""
