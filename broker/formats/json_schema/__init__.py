"""JSON Schema, drafts 4 to 2020-12. One that names no draft is draft 7, as for Confluent."""
