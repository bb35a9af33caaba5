"""Installs the repository's root as the package `klamm`."""

from setuptools import find_packages, setup

SOURCE = find_packages(include=["broker*", "protocol*", "storage*"])

setup(
    package_dir={"klamm": "."},
    packages=["klamm", *(f"klamm.{name}" for name in SOURCE)],
    package_data={"klamm": ["py.typed"]},
)
