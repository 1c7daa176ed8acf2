# Snakemake waits for a rule, which waits for a reference that another job is indexing.
# Outside: flock reference.lock -c 'echo READY; sleep 3600'
# Run: snakemake --cores 1 --snakefile $PROGRAM
# State: idle
rule align:
    output:
        "aligned.txt",
    shell:
        "echo READY; flock reference.lock touch {output}"
