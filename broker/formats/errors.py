class SchemaError(ValueError):
    """A schema is invalid, or past a limit."""


class DataError(ValueError):
    """A value or a payload does not fit its schema."""
