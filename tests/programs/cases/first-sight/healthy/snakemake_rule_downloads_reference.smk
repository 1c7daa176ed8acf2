# A rule's Python block waits for a server to send a reference genome.
# Outside: python3 $OUTSIDE/slow_service.py
# Run: snakemake --cores 2 --snakefile $PROGRAM
# State: idle
rule reference:
    output:
        "genome.fa",
    run:
        import http.client

        server = http.client.HTTPConnection("127.0.0.1", int(os.environ["PORT"]))
        server.request("GET", "/genome.fa")
        print("READY", flush=True)
        with open(output[0], "wb") as genome:
            genome.write(server.getresponse().read())
