#!/usr/bin/env bash
# The frameworks and runtimes that the lab tests run, most in a folder of
# $LAB_SOFTWARE. They stay installed after "down".
#   eval "$(software.sh up)"; "$LAB_SOFTWARE/torch/bin/python" -c 'import torch'
set -euo pipefail
# shellcheck source-path=SCRIPTDIR source=common.sh
source "$(dirname "${BASH_SOURCE[0]}")/common.sh"

DIR=$LAB_DIR/software

up() {
	need_apt bcftools busybox-static minimap2 podman runc samtools uidmap zookeeper
	need_conda "$DIR/openmpi4" openmpi=4.1
	need_conda "$DIR/openmpi5" openmpi=5.0
	need_conda "$DIR/mpich4" mpich=4
	need_conda "$DIR/mpich5" mpich=5
	# conda-forge's Intel MPI has no headers.
	need_conda "$DIR/intelmpi" python=3.12 pip
	"$DIR/intelmpi/bin/pip" install --quiet --root-user-action=ignore impi-devel==2021.17.0 >&2
	need_conda "$DIR/apptainer" apptainer=1.4
	need_conda "$DIR/torch" pytorch-cpu=2.14.1 numpy
	need_conda "$DIR/tensorflow" tensorflow-cpu=2.19.1
	# The last release that takes half of Slurm's variables for a step of srun's.
	need_conda "$DIR/jax" python=3.12 pip
	"$DIR/jax/bin/pip" install --quiet --root-user-action=ignore jax==0.6.2 >&2
	need_conda "$DIR/spark4" python=3.12 pyspark=4.1 openjdk=17
	need_conda "$DIR/spark3" python=3.11 pyspark=3.5 openjdk=17
	need_conda "$DIR/dask" python=3.12 distributed=2026.8
	need_conda "$DIR/htcondor" htcondor-utils=25.7
	need_conda "$DIR/radical" python=3.12 pip
	"$DIR/radical/bin/pip" install --quiet --root-user-action=ignore radical.pilot==1.103.2 >&2
	emit LAB_SOFTWARE "$DIR"
}

down() { :; }

main "$@"
