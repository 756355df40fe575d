"""Real processes that start at once, as each is forked from one that has done the imports."""

import multiprocessing

_SLOW_IMPORTS = [
    "distributed",
    "skcl.persistence._models",
    "transformers.models.auto.image_processing_auto",
    "transformers.models.auto.modeling_auto",
    "transformers.models.vit.modeling_vit",
]
START_METHOD = "forkserver" if "forkserver" in multiprocessing.get_all_start_methods() else "spawn"


def start(code, **variables):
    """Return a new process that is running `code`."""
    context = multiprocessing.get_context(START_METHOD)
    context.set_forkserver_preload(_SLOW_IMPORTS)
    process = context.Process(target=exec, args=(code, variables), daemon=True)
    process.start()
    return process


def exit_status_of(code, **variables):
    """Run `code` in a new process. The status is minus the signal, if one has ended it."""
    process = start(code, **variables)
    process.join(600)
    return process.exitcode
