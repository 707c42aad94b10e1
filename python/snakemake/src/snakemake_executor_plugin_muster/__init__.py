"""`snakemake --executor muster`. Snakemake looks for the three names below."""

from dataclasses import dataclass, field
from typing import Optional

from snakemake_interface_executor_plugins.settings import CommonSettings, ExecutorSettingsBase

from ._executor import Executor

__all__ = ["Executor", "ExecutorSettings", "common_settings"]


@dataclass
class ExecutorSettings(ExecutorSettingsBase):  # type: ignore[misc]
    # Snakemake makes a flag of each field, and reads its type at run time.
    workspace: Optional[str] = field(  # noqa: UP045
        default=None, metadata={"help": "The workspace (default: the one that `muster run` would use)"}
    )
    here: bool = field(default=False, metadata={"help": "Use all of this machine, even if it may be a login node"})


common_settings = CommonSettings(
    non_local_exec=True,
    implies_no_shared_fs=False,
    job_deploy_sources=False,
    # Their values would be on command lines, which other users can read. They go in the jobs' environment.
    pass_envvar_declarations_to_cmd=False,
    auto_deploy_default_storage_provider=False,
)
