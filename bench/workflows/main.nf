// Each sample goes through three steps, which leave 2n + 1 in results/n.

process write {
    input: val n
    output: tuple val(n), path('written')
    script: "echo ${n} >written"
}

process twice {
    input: tuple val(n), path(number)
    output: tuple val(n), path('doubled')
    script: "echo \$((2 * \$(cat ${number}))) >doubled"
}

process increment {
    publishDir 'results'
    input: tuple val(n), path(number)
    output: path "${n}"
    script: "echo \$((1 + \$(cat ${number}))) >${n}"
}

workflow {
    Channel.of(1..params.samples) | write | twice | increment
}
