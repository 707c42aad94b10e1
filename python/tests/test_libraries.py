"""Others' libraries on an executor."""

from pathlib import Path

import dask
from test_executor import hold

import muster


def test_joblib_uses_all_cpus_and_stops_at_a_failure(user, client):
    script = user.script("""
        import os, time, joblib, muster.joblib
        from joblib import Parallel, delayed

        print(joblib.effective_n_jobs(-1), joblib.effective_n_jobs(-2))
        print(all(Parallel(n_jobs=-1)(delayed(os.getenv)("MUSTER_JOB") for _ in range(50))))
        with joblib.parallel_config("muster", cpus=2):
            print(*set(Parallel(n_jobs=-1)(delayed(os.getenv)("MUSTER_CPUS") for _ in range(5))))
        try:
            Parallel(n_jobs=2)([delayed(time.sleep)(999), delayed(int)("x")])
        except ValueError:
            print("failed")
    """)
    assert script.communicate()[0] == "4 3\nTrue\n2\nfailed\n"


def test_dask_is_not_held_to_the_scripts_cores(user, client, monkeypatch):
    monkeypatch.setattr("dask.base.CPU_COUNT", 1, raising=False)

    def meet(n):
        Path(f"met.{n}").touch()
        if len(list(Path().glob("met.*"))) == 4:
            Path("go").touch()
        return hold("go")

    with muster.Executor() as executor:
        assert len(set(dask.compute(*map(dask.delayed(meet), range(4)), scheduler=executor))) == 4
