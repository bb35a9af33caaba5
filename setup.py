"""Installs the repository's root as the package `klamm`, and compiles its hot loops."""

from Cython.Build import cythonize
from setuptools import Extension, find_packages, setup
from setuptools.command.build_py import build_py

SOURCE = find_packages(include=["broker*", "protocol*", "storage*"])

# Each also runs as plain Python, which is what an install without a C compiler gets.
COMPILED = [
    "protocol.decoding",
    "protocol.encoding",
    "protocol.packing",
    "protocol.validation",
    "protocol.walk",
    "storage.compaction.batch_table",
    "storage.compaction.keys",
]


class BuildPackageOnly(build_py):
    """Of the root's modules only `__init__` belongs to the package."""

    def find_package_modules(self, package, package_dir):
        modules = super().find_package_modules(package, package_dir)
        return [entry for entry in modules if package != "klamm" or entry[1] == "__init__"]


def extensions():
    modules = cythonize(
        [Extension(f"klamm.{name}", [f"{name.replace('.', '/')}.py"]) for name in COMPILED],
        build_dir="build",
        quiet=True,
    )
    for module in modules:
        module.optional = True  # cythonize does not carry this over
    return modules


setup(
    package_dir={"klamm": "."},
    packages=["klamm", *(f"klamm.{name}" for name in SOURCE)],
    package_data={"klamm": ["py.typed"], "klamm.broker.console": ["static/*", "templates/*"]},
    include_package_data=False,
    ext_modules=extensions(),
    cmdclass={"build_py": BuildPackageOnly},
    options={"build_ext": {"parallel": len(COMPILED)}},
)
