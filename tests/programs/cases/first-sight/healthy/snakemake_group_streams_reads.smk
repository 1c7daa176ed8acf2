# Two rules are joined by a pipe, and the first waits for the slower second to take its reads.
# Run: snakemake --cores 2 --snakefile $PROGRAM 2>&1 | tee workflow.log
# State: progressing
rule count:
    input:
        "reads.txt",
    output:
        "counts.txt",
    shell:
        "echo READY; awk '{{ seen[substr($1, length($1) - 2)]++ }} "
        "END {{ for (tag in seen) print tag, seen[tag] }}' {input} >{output}"


rule simulate:
    output:
        pipe("reads.txt"),
    shell:
        "seq 1000000000000 >{output}"
