"""Settings for a process that is ours alone: a command, or a panel's worker."""

import os

ENVIRONMENT = {
    # We run our own threads. Those of BLAS would only spin against them.
    "OPENBLAS_NUM_THREADS": "1",
    # POT would spend seconds importing these where another extension has installed them.
    "POT_BACKEND_DISABLE_PYTORCH": "1",
    "POT_BACKEND_DISABLE_JAX": "1",
    "POT_BACKEND_DISABLE_TENSORFLOW": "1",
}


def prepare_process() -> None:
    """Call this before NumPy is imported. What the user has set stays."""
    for name, value in ENVIRONMENT.items():
        os.environ.setdefault(name, value)
