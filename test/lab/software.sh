#!/usr/bin/env bash
# The frameworks and runtimes that the lab tests run, most in a folder of
# $LAB_SOFTWARE. They stay installed after "down".
#   eval "$(software.sh up)"; "$LAB_SOFTWARE/torch/bin/python" -c 'import torch'
set -euo pipefail
# shellcheck source-path=SCRIPTDIR source=common.sh
source "$(dirname "${BASH_SOURCE[0]}")/common.sh"

DIR=$LAB_DIR/software

# Nextflow's own launcher downloads it from its maker's site. Maven Central has the same libraries.
install_nextflow() {
	local dir=$DIR/nextflow
	need_apt maven openjdk-17-jre-headless
	[[ ! -e $dir/bin/nextflow ]] || return 0
	mkdir -p "$dir/bin"
	cat >"$dir/pom.xml" <<-END
		<project>
		<modelVersion>4.0.0</modelVersion><groupId>lab</groupId><artifactId>lab</artifactId><version>1</version>
		<dependencies><dependency>
		<groupId>io.nextflow</groupId><artifactId>nextflow</artifactId><version>24.10.0</version>
		</dependency></dependencies>
		</project>
	END
	mvn --batch-mode --quiet --file "$dir/pom.xml" dependency:copy-dependencies -DoutputDirectory=jars
	install -m 755 /dev/stdin "$dir/bin/nextflow" <<-END
		#!/bin/sh
		export NXF_OFFLINE=true NXF_DISABLE_CHECK_LATEST=true
		exec $(echo /usr/lib/jvm/java-17-openjdk-*/bin/java) -XX:TieredStopAtLevel=1 \
			$(printf -- '--add-opens=java.base/%s=ALL-UNNAMED ' \
				java.{lang,io,nio,net,util,util.concurrent.{atomic,locks}} sun.nio.{ch,fs}) \
			-cp "$dir/jars/*" nextflow.cli.Launcher "\$@"
	END
}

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
	need_conda "$DIR/ray" python=3.12 pip
	"$DIR/ray/bin/pip" install --quiet --root-user-action=ignore ray==2.61.0 scikit-learn joblib >&2
	need_conda "$DIR/htcondor" htcondor-utils=25.7
	need_conda "$DIR/radical" python=3.12 pip
	"$DIR/radical/bin/pip" install --quiet --root-user-action=ignore radical.pilot==1.103.2 >&2
	need_conda "$DIR/workflows" python=3.12 pip
	"$DIR/workflows/bin/pip" install --quiet --root-user-action=ignore snakemake==9.27.2 \
		snakemake-executor-plugin-slurm{==2.8.0,-jobstep==0.6.1} submitit==1.5.4 hydra-core==1.3.2 \
		hydra-submitit-launcher==1.2.0 parsl==2026.11.30 dask-jobqueue==0.9.0 {dask,distributed}==2026.11.0 >&2
	install_nextflow
	emit LAB_SOFTWARE "$DIR"
}

down() { :; }

main "$@"
