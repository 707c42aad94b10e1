#!/usr/bin/env python3
"""Makes the study's input in the current folder: genomes/, reads/, and planted.tsv with the mutations to find."""

import random
import subprocess
from pathlib import Path

# The mould's size is what makes minimap2 need far more memory for one sample than for the others.
GENOME_SIZES = {"bacterium": 600_000, "mould": 30_000_000}
# Each sample has a genome and a number of lanes.
SAMPLES = {"blood": ("bacterium", 3), "lung": ("mould", 1), "skin": ("bacterium", 2), "wound": ("bacterium", 1)}

# Only this gene is sequenced.
GENE_START, GENE_LENGTH = 100_000, 3_000
MUTATIONS = 2
READS_PER_LANE, READ_LENGTH, ERROR_RATE = 600, 150, 0.005
BASES = "ACGT"
COMPLEMENT = str.maketrans(BASES, "TGCA")


def make_genome(name, size):
    bases = random.Random(name).randbytes(size).translate(BASES.encode() * 64).decode()
    path = Path(f"genomes/{name}.fa")
    with path.open("w") as fasta:
        fasta.write(f">{name}\n")
        fasta.writelines(bases[start : start + 80] + "\n" for start in range(0, size, 80))
    # Otherwise several bcftools would write this index at the same time.
    subprocess.run(["samtools", "faidx", path], check=True)
    return bases


def other_base(rng, base):
    return rng.choice(BASES.replace(base, ""))


def make_lane(rng, name, gene):
    with open(f"reads/{name}.fq", "w") as fastq:
        for number in range(READS_PER_LANE):
            start = rng.randrange(GENE_LENGTH - READ_LENGTH)
            bases = gene[start : start + READ_LENGTH]
            read = "".join(other_base(rng, base) if rng.random() < ERROR_RATE else base for base in bases)
            if rng.random() < 0.5:
                read = read.translate(COMPLEMENT)[::-1]
            fastq.write(f"@{name}.{number}\n{read}\n+\n{'8' * READ_LENGTH}\n")


def make_sample(sample, genome, lanes, planted):
    rng = random.Random(sample)
    gene = list(genome[GENE_START : GENE_START + GENE_LENGTH])
    # Few reads cover the gene's ends.
    for offset in sorted(rng.sample(range(READ_LENGTH, GENE_LENGTH - READ_LENGTH), MUTATIONS)):
        original = gene[offset]
        gene[offset] = other_base(rng, original)
        print(sample, GENE_START + offset + 1, original, gene[offset], sep="\t", file=planted)
    for lane in range(1, lanes + 1):
        make_lane(rng, f"{sample}_{lane}", gene)


def main():
    for folder in ("genomes", "reads"):
        Path(folder).mkdir(exist_ok=True)
    genomes = {name: make_genome(name, size) for name, size in GENOME_SIZES.items()}
    with open("planted.tsv", "w") as planted:
        for sample, (genome, lanes) in SAMPLES.items():
            make_sample(sample, genomes[genome], lanes, planted)


if __name__ == "__main__":
    main()
