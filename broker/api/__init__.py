"""Dispatch from a request to its handler. The handlers are in a folder for each family of APIs."""
