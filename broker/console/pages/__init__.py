"""The pages, each with its forms.

A page shows only what its visitor may describe. A form needs the rights that a client would.
"""
