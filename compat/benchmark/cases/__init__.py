"""One module for each case. Its docstring's first line says what it measures."""
