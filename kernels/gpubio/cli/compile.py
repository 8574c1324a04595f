"""gpubio compile"""

from typing import Annotated

from typer import Argument, Option

from gpubio.runtime import ANALYSES


def compile(
    analyses: Annotated[list[str] | None, Argument(help=f"Any of {', '.join(ANALYSES)}. By default, all.")] = None,
    device: Annotated[str, Option(help="cpu, gpu or gpu:N. auto compiles for the CPU, and for a GPU too.")] = "auto",
) -> None:
    """Compile the kernels now, so that no first job has to wait for that. It is needed once on each machine."""
    from gpubio.precompile import compile_all

    for name in compile_all(analyses or ANALYSES, device):
        print(f"{name} is compiled.", flush=True)
