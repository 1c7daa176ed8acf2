# A rule has ended, and Snakemake waits for its output to appear on a slow file system.
# Run: snakemake --cores 1 --latency-wait 3000 --snakefile $PROGRAM
# State: idle
rule remote_copy:
    output:
        "copy.bam",
    shell:
        "echo ready | tr a-z A-Z"
