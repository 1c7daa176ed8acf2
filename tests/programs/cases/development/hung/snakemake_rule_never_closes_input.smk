# A rule's script reads a sort's output without closing its input, and Snakemake waits for it.
# Run: snakemake --cores 1 --snakefile $PROGRAM
# State: stuck
rule sorted_names:
    output:
        "names.txt",
    params:
        script="""
from subprocess import PIPE, Popen
sort = Popen("sort", stdin=PIPE, stdout=PIPE)
print("ready".upper())
sort.stdout.read()  # FAULT
""",
    shell:
        "python3 -c {params.script:q}"
