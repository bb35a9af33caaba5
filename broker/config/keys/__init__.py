"""Every setting, declared once with its type, default and description."""
