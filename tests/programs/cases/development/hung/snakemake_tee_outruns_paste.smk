# A rule splits a stream in two and joins them again, but one branch needs all of its input first.
# Run: snakemake --cores 2 --snakefile $PROGRAM
# State: stuck
rule paired:
    output:
        "paired.tsv",
    shell:
        """
        mkfifo sorted; exec 8<>sorted; rm sorted
        echo ready | tr a-z A-Z
        seq 500000 | tee >(sort -r >&8) | paste - /dev/fd/8 >{output} # FAULT
        """
