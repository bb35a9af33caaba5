"""Installs the repository's root as the package `klamm`, and compiles its hot loops."""

import os
from pathlib import Path

from setuptools import Extension, find_packages, setup
from setuptools.command.build_ext import build_ext
from setuptools.command.build_py import build_py

SOURCE = find_packages(include=["broker*", "protocol*", "storage*"])

# Each also runs as plain Python, which is what an install without a C compiler gets.
COMPILED = [
    "broker.server.inbox",
    "broker.server.outbox",
    "broker.server.pipeline",
    "protocol.decoding",
    "protocol.encoding",
    "protocol.packing",
    "protocol.validation",
    "protocol.walk",
    "storage.compaction.batch_table",
    "storage.compaction.keys",
]
# Cython's code for typed memory views. Built once, not into each module that uses them.
SHARED = "klamm.protocol._cython_shared"


class BuildPackageOnly(build_py):
    """Of the root's modules only `__init__` and `__main__` belong to the package."""

    def find_package_modules(self, package, package_dir):
        modules = super().find_package_modules(package, package_dir)
        return [entry for entry in modules if package != "klamm" or entry[1] != "setup"]


class BuildWithCython(build_ext):
    """Runs Cython only here, since an installer also runs this file just to read its metadata."""

    def build_extensions(self):
        for module in self.extensions:
            module.sources = translate(module)
            if self.compiler.compiler_type == "unix":
                module.extra_compile_args = compiler_flags()
        super().build_extensions()


def translate(module):
    """The module's C sources."""
    from Cython.Build import cythonize

    # Only these share, as Cython 3.3 then writes faulty C for `bytearray.append`.
    shares = module.name == SHARED or "[::1]" in Path(module.sources[0]).read_text("utf-8")
    [translated] = cythonize(
        [module],
        build_dir="build/c",
        quiet=True,
        compiler_directives={
            "auto_pickle": False,
            "binding": False,
            "emit_code_comments": False,
            "show_performance_hints": False,
        },
        shared_utility_qualified_name=SHARED if shares else None,
    )
    return translated.sources


def compiler_flags():
    """Python's own `-O3 -g` takes much longer, and makes these modules no faster."""
    level = [] if "-O" in os.environ.get("CFLAGS", "") else ["-O2"]
    # A module that calls an unknown function would build, and then fail to import.
    return [*level, "-g0", "-Werror=implicit-function-declaration"]


def extensions():
    sources = {f"klamm.{name}": [f"{name.replace('.', '/')}.py"] for name in COMPILED}
    return [Extension(*each, optional=True) for each in ({SHARED: []} | sources).items()]


setup(
    package_dir={"klamm": "."},
    packages=["klamm", *(f"klamm.{name}" for name in SOURCE)],
    package_data={"klamm": ["py.typed"], "klamm.broker.console": ["static/*", "templates/**/*"]},
    include_package_data=False,
    ext_modules=extensions(),
    cmdclass={"build_py": BuildPackageOnly, "build_ext": BuildWithCython},
    options={"build_ext": {"parallel": len(COMPILED)}},
)
