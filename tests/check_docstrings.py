"""Validate the docstrings of the public functions, classes and methods with numpydoc.

``make lint`` runs this as ``python -m tests.check_docstrings``.
"""

import inspect
import sys

from numpydoc.validate import validate

import textonlib

#: Known sections in order; every parameter named, typed and described; a Returns section.
CHECKS = {"GL06", "GL07", "GL08", "PR01", "PR02", "PR03", "PR04", "PR07", "RT01"}
#: Documented objects that are not in ``textonlib.__all__``.
OTHER_PUBLIC_NAMES = [
    "textonlib.experiments.study.Study",
    "textonlib.experiments.study.Study.trial",
    "textonlib.morphology.features.cascade_moments",
    "textonlib.morphology.granulometry.disc",
    "textonlib.morphology.granulometry.granulometry",
    "textonlib.morphology.granulometry.line",
    "textonlib.morphology.granulometry.square",
]


def iterate_public_names():
    """Yield the dotted name of each public function and class, and of the classes' own methods."""
    yield from OTHER_PUBLIC_NAMES
    for name in textonlib.__all__:
        value = getattr(textonlib, name)
        if callable(value):
            yield f"textonlib.{name}"
        if inspect.isclass(value):
            for method_name, method in inspect.getmembers(value, inspect.isroutine):
                is_inherited = not str(getattr(method, "__module__", "")).startswith("textonlib")
                if not (method_name.startswith("_") or is_inherited):
                    yield f"textonlib.{name}.{method_name}"


def main():
    messages = [
        f"{name}: {code} {message}"
        for name in iterate_public_names()
        for code, message in validate(name)["errors"]
        if code in CHECKS
    ]
    print(*messages, f"{len(messages)} docstring errors", sep="\n")
    return bool(messages)


if __name__ == "__main__":
    sys.exit(main())
