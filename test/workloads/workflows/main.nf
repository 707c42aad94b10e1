// Counts the primes up to 3,000 in three parts. With --stall, two processes wait to be cancelled instead.
params.stall = false
params.broken = false

process countPrimes {
    array 3
    input: val part
    output: stdout
    script: "seq ${part * 1000 + 1} ${part * 1000 + 1000} | factor | awk 'NF == 2' | wc -l"
}

process hungry {
    memory { task.attempt == 1 ? 50.MB : 400.MB }
    output: stdout
    script: "dd if=/dev/zero of=/dev/null bs=200M count=20 && echo hungry ${task.attempt}"
}

process slow {
    time { task.attempt == 1 ? 20.s : 5.min }
    output: stdout
    script: "sleep ${task.attempt == 1 ? 999 : 0} && echo slow ${task.attempt}"
}

process report {
    publishDir '.', mode: 'copy'
    input: val primes
    output: path 'primes'
    script: params.broken ? 'echo no report today >&2; exit 3' : "echo ${primes} >primes"
}

process stall {
    input: val part
    script: "echo >>${launchDir}/stalled; sleep 999"
}

workflow {
    if (params.stall) {
        stall(Channel.of(1, 2))
    } else {
        countPrimes(Channel.of(0, 1, 2)).map { it as int }.sum() | report
        if (!params.broken) {
            hungry().mix(slow()).collectFile(name: 'attempts', storeDir: '.')
        }
    }
}
