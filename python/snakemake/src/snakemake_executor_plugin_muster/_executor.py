"""Submit the jobs that Snakemake has chosen, and tell it of their ends."""

from __future__ import annotations

import contextlib
import os
import secrets
import shlex
import sys
import threading
from collections.abc import AsyncIterator
from pathlib import Path
from typing import Any

from snakemake_interface_common.exceptions import WorkflowError
from snakemake_interface_executor_plugins.executors.base import SubmittedJobInfo
from snakemake_interface_executor_plugins.executors.remote import RemoteExecutor
from snakemake_interface_executor_plugins.jobs import JobExecutorInterface

from ._resources import ResourceError, flags_for

# Snakemake imports every plugin, so a failure here would also break the runs that do not use this one.
with contextlib.suppress(ImportError):
    import muster

LOG_FOLDER = Path(".snakemake", "muster_logs")
SHOWN_LINES = 20
# muster takes 128 bytes for a name, and a character may take four.
LONGEST_RULE_NAME = 27
# With this, a job starts on a node that has less time left than the job's runtime.
ANY_TIME_LEFT = {"min_time": "1s"}


class Executor(RemoteExecutor):  # type: ignore[misc]
    """Snakemake submits on its main thread, and calls `check_active_jobs` in a loop on another."""

    def __init__(self, workflow: Any, logger: Any) -> None:
        if "muster" not in sys.modules:
            raise WorkflowError("the muster executor needs the package muster: `pip install ./python` in its clone")
        if workflow.remote_execution_settings.immediate_submit:
            raise WorkflowError("the muster executor cannot do --immediate-submit: its jobs end with Snakemake")
        settings = workflow.executor_settings
        self._client = muster.Client(settings.workspace, here=settings.here)
        # It tells this run's jobs from others in the workspace.
        self._prefix = f"snakemake-{secrets.token_hex(4)}-"
        self._warned: set[str] = set()
        # There are no ends before the first submission, as a workflow of local rules needs no server.
        self._ends: muster.Ends | None = None
        self._has_begun = threading.Event()
        self._is_closing = False
        # The lock is held from a submission until its jobs are in _unfinished, so that no end comes too soon.
        self._submitting = threading.Lock()
        self._unfinished: dict[int, SubmittedJobInfo] = {}
        # This starts the other thread.
        super().__init__(workflow, logger)

    def get_job_exec_prefix(self, job: JobExecutorInterface) -> str:
        # A job reads the Snakefile anew, which may change the folder again.
        return f"cd {shlex.quote(os.fspath(self.workflow.workdir_init))}"

    def run_job(self, job: JobExecutorInterface) -> None:
        self.run_jobs([job])

    def run_jobs(self, jobs: list[JobExecutorInterface]) -> None:
        try:
            if self._ends is None:
                self._ends = self._client.ends(name_prefix=self._prefix)
                self._has_begun.set()
            pools = {pool["name"] for pool in self._client.pools()}
            for flags, alike in self._by_flags(jobs, pools):
                self._submit_alike(alike, _choices(flags, has_pools=bool(pools)))
        except muster.Error as error:
            raise WorkflowError(f"muster: {error}") from None

    def _by_flags(
        self, jobs: list[JobExecutorInterface], pools: set[str]
    ) -> list[tuple[dict[str, Any], list[JobExecutorInterface]]]:
        groups: dict[str, tuple[dict[str, Any], list[JobExecutorInterface]]] = {}
        for job in jobs:
            self.run_job_pre(job)
            try:
                flags = flags_for(job.threads, dict(job.resources.items()), pools, self._warn_once)
            except ResourceError as error:
                self._report_refusal(job, error)
                continue
            groups.setdefault(repr(flags), (flags, []))[1].append(job)
        return list(groups.values())

    def _submit_alike(self, jobs: list[JobExecutorInterface], choices: list[dict[str, Any]]) -> None:
        """Submit them with the first flags that muster takes."""
        commands = [self.format_job_exec(job) for job in jobs]
        while jobs:
            specs = [self._spec(job, command, choices[0]) for job, command in zip(jobs, commands, strict=True)]
            count, refusal = self._submit(jobs, specs)
            if refusal and len(choices) > 1:
                choices = choices[1:]
            elif refusal:
                self._report_refusal(jobs[count], refusal)
                count += 1
            jobs, commands = jobs[count:], commands[count:]

    def _spec(self, job: JobExecutorInterface, command: str, flags: dict[str, Any]) -> muster.Spec:
        # The command is an item, so that braces in it are never taken for placeholders.
        name = self._prefix + job.name[:LONGEST_RULE_NAME]
        return muster.Spec(["bash", "-c", "{}"], each=[command], name=name, **flags)

    def _submit(
        self, jobs: list[JobExecutorInterface], specs: list[muster.Spec]
    ) -> tuple[int, muster.RefusedError | None]:
        """Return how many were taken, and what is wrong with the next."""
        refusal = None
        with self._submitting:
            try:
                taken = self._client.submit_many(specs, environment={**os.environ, **self.envvars()}, attached=True)
            except muster.RefusedError as error:
                taken, refusal = error.jobs, error
            for job, submitted in zip(jobs, taken, strict=False):
                info = SubmittedJobInfo(job, external_jobid=str(submitted.id), aux={"job": submitted})
                self._unfinished[submitted.id] = info
                self.report_job_submission(info)
                self.logger.info(f"Job {job.jobid} is muster's job {submitted.id}.")
        return len(taken), refusal

    def _report_refusal(self, job: JobExecutorInterface, error: Exception) -> None:
        job.log_error(f"muster cannot run the job: {error}")
        self.workflow.scheduler.error_callback(job)

    def _warn_once(self, warning: str) -> None:
        if warning not in self._warned:
            self._warned.add(warning)
            self.logger.warning(f"muster: {warning}")

    async def check_active_jobs(self, active_jobs: list[SubmittedJobInfo]) -> AsyncIterator[SubmittedJobInfo]:
        """Wait for the next ends. Snakemake's list is left empty, since an end may be ahead of it."""
        self._has_begun.wait()
        try:
            for end in self._ends.read() if self._ends else ():
                self._report_end(end)
        except muster.Error as error:
            if not self._is_closing:
                raise WorkflowError(f"muster: {error}") from None
        return
        yield

    async def sleep(self) -> None:
        """There is no pause between checks, as each waits for news."""

    def _report_end(self, end: muster.End) -> None:
        with self._submitting:
            # A job that the user has retried with muster ends a second time.
            info = self._unfinished.pop(end.job, None)
        if info is None or self._is_closing:
            return
        if end.state == "succeeded":
            self.report_job_success(info)
            return
        job: muster.Job = info.aux["job"]
        errors = job.logs(stderr=True)
        log = LOG_FOLDER.absolute() / f"{self._prefix}{job.id}.log"
        where = f" on {end.node}" if end.node else ""
        lines = [f"muster's job {job.id} {end.state}{where}: {end.reason}", *_last_words(errors)]
        try:
            log.parent.mkdir(exist_ok=True)
            log.write_text(job.logs() + errors, encoding="utf-8")
        except OSError as error:
            lines.append(f"Its log cannot be written: {error}")
        self.report_job_error(info, msg="\n        ".join([*lines, ""]), aux_logs=[str(log)])

    def cancel_jobs(self, active_jobs: list[SubmittedJobInfo]) -> None:
        self._close()

    def shutdown(self) -> None:
        self._close()
        super().shutdown()

    def _close(self) -> None:
        """The jobs are attached, so this returns when all have ended, even those whose submission was interrupted."""
        self._is_closing = True
        self._client.close()
        self._has_begun.set()


def _last_words(errors: str) -> list[str]:
    """The job's own Snakemake ends with a long report, which says what this one is about to."""
    return errors.rsplit("\nError in rule ", 1)[0].splitlines()[-SHOWN_LINES:]


def _choices(flags: dict[str, Any], has_pools: bool) -> list[dict[str, Any]]:
    """A runtime is a generous limit. A job waits for a node with so much time left only if a pool can get one."""
    if flags["time"] is None:
        return [flags]
    if not has_pools:
        return [{**flags, **ANY_TIME_LEFT}]
    return [{**flags, "must_fit": True}, {**flags, **ANY_TIME_LEFT}]
