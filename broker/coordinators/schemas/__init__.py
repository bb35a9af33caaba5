"""The schema registry's state and rules, in one partition of `_schemas`.

Its leader answers every call, and `service.py` takes a call there from any broker.
`broker/schemas/` turns HTTP requests into calls.
"""
