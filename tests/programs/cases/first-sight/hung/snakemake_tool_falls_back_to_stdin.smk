# An empty parameter leaves gzip reading its standard input, a pipe that the driver holds open.
# Run: python3 -c 'import subprocess as s, sys; s.Popen(sys.argv[1:], stdin=s.PIPE).wait()'
#   snakemake --cores 2 --snakefile $PROGRAM
# State: stuck
# Source: https://github.com/RTXteam/RTX-KG2/issues/118
rule archive:
    input:
        "nodes.tsv",
    output:
        "edges.tsv.gz",
    params:
        edges=config.get("edges", ""),
    shell:
        "echo READY; gzip --stdout {params.edges} >{output}"  # FAULT


rule nodes:
    output:
        "nodes.tsv",
    shell:
        "seq 100 >{output}"
